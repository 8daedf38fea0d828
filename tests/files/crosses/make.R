# Small simulated crosses as R/qtl writes them, and its expected genotypes. Run in this folder.
library(qtl)
set.seed(1)
for (type in c("bc", "f2", "riself", "risib")) {
  map <- sim.map(c(60, 40, 50), n.mar = 4, include.x = type %in% c("bc", "f2"), eq.spacing = FALSE)
  map[] <- lapply(map, round, 1)
  cross <- sim.cross(map, n.ind = 24, type = type)
  for (k in 1:3) cross$geno[[k]]$data[runif(96) < 0.3] <- NA
  cross$pheno <- data.frame(weight = round(rnorm(24), 2))
  if (type == "f2") {
    cross$pheno$sex <- rep(c("f", "m"), 12)
    cross$pheno$pgm <- rep(0:1, each = 12)
    typed <- cross$geno[[1]]$data
    typed[which(typed < 3 & runif(96) < 0.2)] <- 4
    typed[which(typed %in% 2:3 & runif(96) < 0.2)] <- 5
    cross$geno[[1]]$data <- typed
  }
  write.cross(cross, "csv", type)
  cross <- calc.genoprob(cross, step = 0, error.prob = 1e-4, map.function = "haldane")
  # The chance of the last genotype less that of the first.
  mean <- lapply(cross$geno, function(g) g$prob[, , dim(g$prob)[3]] - g$prob[, , 1])
  write.csv(round(do.call(cbind, mean), 7), paste0(type, "-expected.csv"), row.names = FALSE)
}
