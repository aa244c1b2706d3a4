# nnet's trace, or its test results as R prints a data frame or a named vector. The first argument selects the output.
source("expectations.R")

set.seed(0)
train_rows <- sample(nrow(iris), 100)
test_set <- iris[-train_rows, ]

fit_model <- function(iteration_count, trace = FALSE) {
  set.seed(1)
  nnet::nnet(Sepal.Length ~ ., iris[train_rows, ], size = 3, linout = TRUE, decay = 0.01, maxit = iteration_count, trace = trace)
}

compute_errors <- function(iteration_count) {
  residuals <- test_set$Sepal.Length - predict(fit_model(iteration_count), test_set)
  c(RMSE = sqrt(mean(residuals^2)), MAE = mean(abs(residuals)))
}

variant <- commandArgs(trailingOnly = TRUE)[1]
if (variant == "trace") {
  model <- fit_model(40, trace = TRUE)
  add_series("nnet", "final value", model$value, 1e-6, "Two spaces separate the words of the label.")
} else if (variant == "data_frame") {
  iteration_counts <- c(10, 20, 30, 40)
  results <- data.frame(iterations = iteration_counts, t(sapply(iteration_counts, compute_errors)))
  print(results)
  add_series("nnet", "RMSE", results$RMSE, 1e-6, "The rows have a row name, which has no header.")
  add_series("nnet", "MAE", results$MAE, 1e-6, "The last column.")
} else {
  errors <- compute_errors(40)
  print(errors)
  print(paste("Test MSE:", errors[["RMSE"]]^2))
  add_series("nnet", "RMSE", errors[["RMSE"]], 1e-6, "A named vector has its names above its values.")
  add_series("nnet", "MAE", errors[["MAE"]], 1e-6, "A named vector has its names above its values.")
  add_series("nnet", "MSE", errors[["RMSE"]]^2, 1e-6, "A quoted string after the index [1].")
}
