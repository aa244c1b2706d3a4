#!/bin/bash
# Estimates pi with eight seeds, four at a time. regatta run examples/sweep.sh runs it, and so does sbatch.
#SBATCH --job-name=sweep
#SBATCH --array=1-8%4
#SBATCH --time=5
#SBATCH --mem=100M
#SBATCH --output=sweep-%a.out
#SBATCH --export=ALL,POINTS=200000

awk -v seed="$SLURM_ARRAY_TASK_ID" -v points="$POINTS" 'BEGIN {
	srand(seed)
	for (i = 0; i < points; i++) inside += rand() ^ 2 + rand() ^ 2 < 1
	print "seed " seed " gives " 4 * inside / points
}'
