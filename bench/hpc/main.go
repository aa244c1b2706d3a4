// Hpc times an array of no-op commands under regatta run and under Slurm, in turns. make bench-hpc starts that Slurm.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

func main() {
	elements := flag.Int("elements", 1000, "the size of the array")
	repeats := flag.Int("repeats", 3, "runs of each; the median is printed")
	flag.Parse()
	for _, output := range []string{os.DevNull, "%a.out"} {
		script := fmt.Sprintf("#!/bin/sh\n#SBATCH --array=1-%d --output=%s\ntrue\n", *elements, output)
		times := map[string][]time.Duration{}
		for range *repeats {
			for _, runner := range []struct {
				name string
				run  func(context.Context, string) error
			}{{"regatta", regatta}, {"slurm", slurm}} {
				took, err := measure(context.Background(), script, runner.run)
				if err != nil {
					log.Fatalf("%s: %v", runner.name, err)
				}
				times[runner.name] = append(times[runner.name], took.Round(10*time.Millisecond))
			}
		}
		median := func(name string) time.Duration { return slices.Sorted(slices.Values(times[name]))[*repeats/2] }
		fmt.Printf("output to %s: regatta %v %v, slurm %v %v, ratio %.2f\n", output, median("regatta"), times["regatta"], median("slurm"), times["slurm"], median("slurm").Seconds()/median("regatta").Seconds())
	}
}

// measure runs a script in a new directory, so Regatta's time includes the start of its cluster.
func measure(ctx context.Context, script string, run func(context.Context, string) error) (time.Duration, error) {
	dir, err := os.MkdirTemp("", "bench-hpc")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "job.sh"), []byte(script), 0o600); err != nil {
		return 0, err
	}
	began := time.Now()
	err = run(ctx, dir)
	return time.Since(began), err
}

func command(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return string(out), nil
}

func regatta(ctx context.Context, dir string) error {
	_, err := command(ctx, dir, "regatta", "run", "job.sh")
	return err
}

// slurm polls, since sbatch --wait looks at ever longer intervals.
func slurm(ctx context.Context, dir string) error {
	left, err := command(ctx, dir, "sbatch", "job.sh")
	for ; left != "" && err == nil; left, err = command(ctx, dir, "squeue", "--noheader", "--format=%i") {
		time.Sleep(250 * time.Millisecond)
	}
	return err
}
