"""Plotting. A panel is a function that draws on one matplotlib Axes; a FigureSpec is a grid of panels."""
