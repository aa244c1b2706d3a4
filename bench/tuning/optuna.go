package main

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
)

//go:embed optuna_runner.py
var optunaRunner string

// optuna is the path of a Python that has Optuna.
type optuna string

func (o optuna) run(ctx context.Context, l load) (result, error) {
	return measure(ctx, optunaRunner, fmt.Sprintf("%d trials complete\n", l.trials),
		string(o), "-", strconv.Itoa(l.trials), strconv.Itoa(l.parallel), trialScript)
}
