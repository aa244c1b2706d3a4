package store

import (
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	regatta "github.com/regatta-ml/regatta/api/regatta/v1alpha1"
)

// History is the parsed form of a regatta.History.
type History struct {
	Replica                  string
	Pods, JoinedContainerIDs []string
	Attempts                 []Attempt
}

// Attempt is the parsed form of a regatta.Attempt.
type Attempt struct {
	Log
	HadOutputFiles bool
	JoinedCount    int32
}

// encodeHistories returns as many of histories as fit in byteBudget, and what remains of that.
func encodeHistories(histories []History, byteBudget int) (encoded []regatta.History, freeBytes int, err error) {
	for _, history := range histories {
		if byteBudget <= 0 {
			break
		}
		stored := regatta.History{Replica: history.Replica, Pods: history.Pods, JoinedContainerIDs: history.JoinedContainerIDs}
		for _, attempt := range history.Attempts {
			source, err := attempt.encode(byteBudget)
			if err != nil {
				return nil, 0, err
			}
			byteBudget -= countBytes(source)
			stored.Attempts = append(stored.Attempts,
				regatta.Attempt{Source: source, HadOutputFiles: attempt.HadOutputFiles, JoinedCount: attempt.JoinedCount})
		}
		encoded = append(encoded, stored)
	}
	return encoded, byteBudget, nil
}

// LogFile is the log of one run of a container, with timestamps, in a file of this machine.
type LogFile struct {
	Path string
	// HadOutputFiles is set if the trial's output directory held a file when the run started.
	HadOutputFiles bool
}

// LogFileLister returns the logs of all runs of a container, oldest first. Its pod may have been deleted.
type LogFileLister func(trial *v1beta1.Trial, pod, container string) []LogFile
