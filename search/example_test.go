package search_test

import (
	"fmt"
	"log"
	"math"

	"github.com/regatta-ml/regatta/search"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

var rate = search.Parameter{Name: "lr", Type: search.Double, Min: 1e-5, Max: 1, Distribution: search.LogUniform}

// train stands for training a model.
func train(p search.Params) float64 { return math.Pow(math.Log10(p.Float("lr"))+3, 2) }

func Example() {
	space := must(search.NewSpace(
		rate,
		search.Parameter{Name: "optimizer", Type: search.Categorical, List: []string{"sgd", "adam"}},
		search.Parameter{Name: "momentum", Type: search.Double, Max: 0.99, When: &search.Condition{Parameter: "optimizer", Values: []string{"sgd"}}},
	))
	study := must(search.New(space, search.Options{Seed: new(uint64(1))}))
	for range 30 {
		trial := must(study.Ask())
		loss := train(trial.Params)
		if trial.Params.Text("optimizer") == "sgd" {
			loss += 1 - trial.Params.Float("momentum")/2
		}
		if err := study.Tell(trial.ID, loss); err != nil {
			log.Fatal(err)
		}
	}
	best := study.Best()[0].Params
	fmt.Printf("%s, lr %.3f\n", best.Text("optimizer"), best.Float("lr"))
	// Output: adam, lr 0.001
}

func ExampleStudy_Report() {
	stopper := must(search.NewStopper("asha", nil, search.Minimize))
	study := must(search.New(must(search.NewSpace(rate)), search.Options{Algorithm: "sobol", Stopper: stopper, Seed: new(uint64(1))}))
	epochs := 0
	for range 32 {
		trial, loss := must(study.Ask()), 0.0
		for epoch, stop := 1, false; epoch <= 20 && !stop; epoch++ {
			loss, epochs = train(trial.Params)+1/float64(epoch), epochs+1
			stop = must(study.Report(trial.ID, loss))
		}
		if err := study.Tell(trial.ID, loss); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("lr %.3f, in under half of the epochs: %t\n", study.Best()[0].Params.Float("lr"), epochs < 32*20/2)
	// Output: lr 0.001, in under half of the epochs: true
}

func ExampleStudy_Best() {
	space := must(search.NewSpace(search.Parameter{Name: "layers", Type: search.Int, Min: 1, Max: 6}))
	study := must(search.New(space, search.Options{Directions: []search.Direction{search.Maximize, search.Minimize}}))
	for trial, err := study.Ask(); err == nil; trial, err = study.Ask() {
		layers := trial.Params.Float("layers")
		accuracy, latency := 1-math.Abs(layers-3)/10, 5*layers
		if err := study.Tell(trial.ID, accuracy, latency); err != nil {
			log.Fatal(err)
		}
	}
	for _, trial := range study.Best() {
		fmt.Println(trial.Params.Int("layers"))
	}
	// Output:
	// 3
	// 2
	// 1
}
