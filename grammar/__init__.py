"""The lark grammars, installed as nmpy.grammar."""
