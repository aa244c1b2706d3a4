// Package search chooses hyperparameters. Describe a [Space], open a [Study] on it, then ask for
// trials and tell their results. A [Stopper] ends trials that are not worth finishing.
//
// A suggestion depends only on the space, the seed and the trials so far, finished or running, so a
// study rebuilt with [Study.Add] carries on exactly as the original would have. No point is suggested
// twice, except by the schedules hyperband and pbt, and by darts. The package imports nothing from Kubernetes.
package search
