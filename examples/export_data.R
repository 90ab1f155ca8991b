# Writes the phenobarbital and theophylline data files from R's own copies.
# Run it from this folder: Rscript export_data.R

save <- function(records, file) write.csv(records, file, row.names = FALSE, quote = FALSE, na = ".")
number <- function(level) as.integer(as.character(level))

pheno <- with(nlme::Phenobarb, data.frame(
  ID = number(Subject), TIME = time, AMT = dose, WT = Wt, APGR = number(Apgar), DV = conc
))
save(pheno, "phenobarbital/phenobarbital.csv")

# Two typing errors for the data check-out to find.
pheno$DV[which(pheno$ID == 13 & pheno$DV == 24.1)] <- 241
pheno$AMT[pheno$ID == 3 & pheno$TIME == 0] <- 180
save(pheno, "phenobarbital/mistyped.csv")

# Theoph gives each dose in mg/kg. It becomes a record of its own, in mg.
samples <- with(datasets::Theoph, data.frame(ID = number(Subject), TIME = Time, AMT = NA, WT = Wt, DV = conc))
first <- samples$TIME == 0
doses <- transform(samples[first, ], AMT = round(WT * datasets::Theoph$Dose[first], 1), DV = NA)
theoph <- rbind(doses, samples[!first, ])
save(theoph[order(theoph$ID, theoph$TIME), ], "theophylline/theophylline.csv")

# The textbook copy of subject 2 has a dose of 320 mg, and 1.71 where Theoph has 1.72.
subject <- subset(theoph, ID == 2, c(TIME, AMT, DV))
subject$AMT[1] <- 320
subject$DV[2] <- 1.71
save(subject, "theophylline/subject.csv")
