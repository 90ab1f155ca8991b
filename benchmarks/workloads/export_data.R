# Writes w2.csv, w3.csv and w4.csv to the working directory.
# The data sets belong to the R package nlmixr2data, by the nlmixr2 team (GPL 3 or later).

write_records <- function(records, file) write.csv(records, file, row.names = FALSE, quote = FALSE)
items <- c("ID", "TIME", "AMT", "DV", "EVID")

write_records(nlmixr2data::Oral_2CPT[items], "w2.csv")
write_records(subset(nlmixr2data::Oral_1CPTMM, SD == 1, items), "w3.csv") # SD marks the single-dose period
write_records(with(nlmixr2data::warfarin, data.frame(
  ID = id, TIME = time, AMT = amt, DV = dv, EVID = evid, DVID = match(dvid, c("cp", "pca"))
)), "w4.csv")
