package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/regatta-ml/regatta/search"
)

//go:embed peer.py
var peerScript string

// peer is a study of Optuna's, which takes one trial at a time.
type peer struct {
	points  *json.Decoder
	results io.Writer
}

func (p peer) Ask() (trial search.Trial, err error) {
	err = p.points.Decode(&trial.Params)
	return trial, err
}

func (p peer) Tell(_ int, results ...float64) error {
	_, err := fmt.Fprintln(p.results, results[0])
	return err
}

func peerRegrets(ctx context.Context, python, sampler string, p problem, seed uint64) ([]float64, error) {
	space, errSpace := json.Marshal(p.space)
	cmd := exec.CommandContext(ctx, python, "-c", peerScript, sampler, fmt.Sprint(seed), string(space))
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "OMP_NUM_THREADS=1")
	results, errIn := cmd.StdinPipe()
	points, errOut := cmd.StdoutPipe()
	if err := errors.Join(errSpace, errIn, errOut, cmd.Start()); err != nil {
		return nil, err
	}
	curve, err := regrets(p, peer{json.NewDecoder(points), results}, seed, 1)
	return curve, errors.Join(err, results.Close(), cmd.Wait())
}

// reportPeer prints the rows of data/optuna.csv for the further problems.
func reportPeer(ctx context.Context, python string) error {
	for _, sampler := range []string{"random", "tpe", "tpe_multivariate", "gp"} {
		seeds := 20
		if sampler == "gp" { // it is slow
			seeds = 10
		}
		for _, p := range further {
			curves, err := eachSeed(seeds, func(seed uint64) ([]float64, error) { return peerRegrets(ctx, python, sampler, p, seed) })
			if err != nil {
				return err
			}
			for _, n := range []int{25, 50, 100} {
				fmt.Printf("%s,%s,%d,%.6g\n", p.name, sampler, n, median(after(curves, n)))
			}
		}
	}
	return nil
}
