// Package client holds the generated Go client of Regatta's APIs: a clientset and a fake one in
// clientset/versioned, and the packages listers, informers and applyconfiguration.
package client
