package search

import (
	"flag"
	"os"
	"testing"
)

var thorough = flag.Bool("thorough", false, "run the Gaussian-process algorithms for as many iterations as the others")

// propertyBatchSize is the default of -rapid.checks. A property test runs several batches for the algorithms that are fast.
const propertyBatchSize = "10"

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", propertyBatchSize); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// isAbridged reports whether an algorithm gets fewer iterations. Each suggestion of these algorithms fits a Gaussian process,
// at a cost that grows with the cube of the trial count.
func isAbridged(algorithm string) bool {
	return !*thorough && (algorithm == "auto" || algorithm == "bayesianoptimization")
}

func selectCount(algorithm string, fullCount, abridgedCount int) int {
	if isAbridged(algorithm) {
		return abridgedCount
	}
	return fullCount
}
