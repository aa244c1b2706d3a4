package v1

import (
	"maps"
	"slices"
	"strings"
)

// DescribeAwaitedReplicas names the replicas of a succeeded job that are still finishing their work, like "Worker 0-3".
// It returns "" if there are none, as the two methods below do.
func (s *JobStatus) DescribeAwaitedReplicas() string {
	return s.describeReplicas(func(r *ReplicaStatus) string {
		if r.Active == 0 {
			return ""
		}
		return r.UnfinishedIndexes
	})
}

// DescribeStoppedReplicas names the replicas of a succeeded job that its run policy stopped before they had finished.
func (s *JobStatus) DescribeStoppedReplicas() string {
	return s.describeReplicas(func(r *ReplicaStatus) string {
		if r.Active > 0 {
			return ""
		}
		return r.UnfinishedIndexes
	})
}

// DescribeFailedReplicas names the replicas that failed although the job succeeded.
func (s *JobStatus) DescribeFailedReplicas() string {
	return s.describeReplicas(func(r *ReplicaStatus) string { return r.FailedIndexes })
}

func (s *JobStatus) describeReplicas(getIndexes func(*ReplicaStatus) string) string {
	if !s.Is(JobSucceeded) {
		return ""
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.ReplicaStatuses)) {
		if status := s.ReplicaStatuses[name]; status != nil && getIndexes(status) != "" {
			parts = append(parts, string(name)+" "+getIndexes(status))
		}
	}
	return strings.Join(parts, " and ")
}
