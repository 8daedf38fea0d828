# Rscript fit.R PACKAGE SETTING {S} {alpha} {out}
# PACKAGE is glasso or glassoFast, and SETTING is default or tight.
words <- commandArgs(trailingOnly = TRUE)
S <- as.matrix(read.csv(words[3], header = FALSE))
tight <- if (words[2] == "tight") list(thr = 1e-10) else list()
solver <- getExportedValue(words[1], words[1])
fit <- do.call(solver, c(list(S, rho = as.numeric(words[4])), tight))
write.csv(fit$wi, words[5])
