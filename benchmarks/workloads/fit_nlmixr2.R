# `Rscript fit_nlmixr2.R WORKLOAD` fits WORKLOAD.csv, in the working directory, on one thread.
# The last line of output holds the OFV and the seconds of estimation and covariance.
# Each model has the structure and initial estimates of the control stream of the same name.

suppressMessages(library(nlmixr2))

models <- list(
  w1 = function() {
    ini({
      cl_per_kg <- c(0, 0.00469307)
      v_per_kg <- c(0, 1.00916)
      apgar_effect <- c(-0.99, 0.1)
      eta_cl ~ 0.0309626
      eta_v ~ 0.031128
      proportional_sd <- sqrt(0.013241)
    })
    model({
      cl <- cl_per_kg * WT * exp(eta_cl)
      v <- v_per_kg * WT * (1 + apgar_effect * (APGR < 5)) * exp(eta_v)
      linCmt() ~ prop(proportional_sd)
    })
  },
  w2 = function() {
    ini({
      log_cl <- 1.6; log_v <- 4.5; log_q <- 1.6; log_vp <- 4; log_ka <- 0.2
      eta_cl ~ 0.15; eta_v ~ 0.15; eta_q ~ 0.15; eta_vp ~ 0.15; eta_ka ~ 0.15
      proportional_sd <- 0.3
    })
    model({
      cl <- exp(log_cl + eta_cl)
      v <- exp(log_v + eta_v)
      q <- exp(log_q + eta_q)
      vp <- exp(log_vp + eta_vp)
      ka <- exp(log_ka + eta_ka)
      linCmt() ~ prop(proportional_sd)
    })
  },
  w3 = function() {
    ini({
      log_vmax <- 7; log_km <- 5.7; log_v <- 4.5; log_ka <- 0.2
      eta_vmax ~ 0.15; eta_km ~ 0.15; eta_v ~ 0.15; eta_ka ~ 0.15
      proportional_sd <- 0.3
    })
    model({
      vmax <- exp(log_vmax + eta_vmax)
      km <- exp(log_km + eta_km)
      v <- exp(log_v + eta_v)
      ka <- exp(log_ka + eta_ka)
      conc <- plasma / v
      d/dt(gut) <- -ka * gut
      d/dt(plasma) <- ka * gut - vmax * conc / (km + conc)
      conc ~ prop(proportional_sd)
    })
  },
  w4 = function() {
    ini({
      log_ka <- -0.2; log_cl <- -2.3; log_v <- 2.3
      log_ic50 <- 0.1; log_kout <- -3; log_baseline <- 4.6; log_imax <- -0.1
      eta_ka ~ 0.3; eta_cl ~ 0.15; eta_v ~ 0.15; eta_ic50 ~ 0.15; eta_kout ~ 0.15; eta_baseline ~ 0.15
      proportional_sd <- 0.2; additive_sd <- 0.5; response_sd <- 5
    })
    model({
      ka <- exp(log_ka + eta_ka)
      cl <- exp(log_cl + eta_cl)
      v <- exp(log_v + eta_v)
      ic50 <- exp(log_ic50 + eta_ic50)
      kout <- exp(log_kout + eta_kout)
      baseline <- exp(log_baseline + eta_baseline)
      imax <- exp(log_imax)
      conc <- plasma / v
      d/dt(gut) <- -ka * gut
      d/dt(plasma) <- ka * gut - cl * conc
      d/dt(activity) <- kout * (baseline * (1 - imax * conc / (ic50 + conc)) - activity)
      activity(0) <- baseline
      response <- activity
      conc ~ add(additive_sd) + prop(proportional_sd) + combined2()
      response ~ add(response_sd)
    })
  }
)

workload <- commandArgs(trailingOnly = TRUE)[1]
records <- read.csv(paste0(workload, ".csv"), na.strings = ".")
rxode2::setRxThreads(1)
data.table::setDTthreads(1)

# Time the compiled routine that estimates and computes the covariance, so that model compilation is excluded.
# The fit's own `time` table cannot be used: its optimisation entry is overwritten by the covariance time.
timer <- new.env()
timer$seconds <- 0
suppressMessages(trace(
  ".foceiFitInternal",
  tracer = function() timer$start_time <- Sys.time(),
  exit = function() timer$seconds <- timer$seconds + as.numeric(Sys.time() - timer$start_time, units = "secs"),
  print = FALSE,
  where = asNamespace("nlmixr2est")
))

control <- foceiControl(covMethod = "r,s", calcTables = FALSE, print = 0)
fit <- nlmixr2(models[[workload]], records, est = "focei", control = control)
cat(sprintf("\n%.4f %.3f\n", fit$objf, timer$seconds))
