package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// allocation is what the running pods use, together with what the jobs that have been planned reserve.
type allocation struct {
	capacity, used Resources
	startedJobs    map[types.UID]bool
	heldGPUs       map[string]bool
	gpuLoad        map[string]int // the number of trials that share each GPU
	metricsSources map[string]bool
	// unknownSourceJobs holds the jobs of the pods that have hasUnknownMetricsSource.
	unknownSourceJobs map[types.UID]bool
}

// Plan returns an assignment for each request that is not running, and sorts requests. Jobs go by priority and then by age,
// each with all its pods or none. A job that waits reserves what it needs, so later jobs cannot starve it.
func Plan(requests []*Request, capacity Resources) map[*Request]Assignment {
	slices.SortFunc(requests, func(a, b *Request) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.CreationTime.Compare(b.CreationTime), cmp.Compare(a.Sequence, b.Sequence))
	})
	a := allocation{
		capacity: capacity, startedJobs: map[types.UID]bool{}, heldGPUs: map[string]bool{}, gpuLoad: map[string]int{},
		metricsSources: map[string]bool{}, unknownSourceJobs: map[types.UID]bool{},
	}
	var jobOrder []types.UID
	gangs := map[types.UID][]*Request{}
	for _, request := range requests {
		if request.IsRunning {
			a.startedJobs[request.Job] = true
			a.reserve(request, request.GPUs)
			continue
		}
		if gangs[request.Job] == nil {
			jobOrder = append(jobOrder, request.Job)
		}
		gangs[request.Job] = append(gangs[request.Job], request)
	}

	assignments := map[*Request]Assignment{}
	for _, job := range jobOrder {
		gang := gangs[job]
		devices := gang[0].VisibleGPUs.Devices // A job's pods have one submitter.
		freeGPUs := a.sortByLoad(a.removeHeld(devices))
		decision := a.decide(gang, len(freeGPUs))
		for _, request := range gang {
			count := min(int(request.Resources.GPUs), len(freeGPUs))
			gpus := freeGPUs[:count]
			freeGPUs = freeGPUs[count:]
			assignment := Assignment{Decision: decision}
			switch decision.Action {
			case Start:
				if request.ShareCount > 0 {
					gpus = a.selectSharedGPUs(devices, request.ShareCount)
				}
				a.startedJobs[job], assignment.GPUs = true, gpus
				a.reserve(request, gpus)
			case Wait:
				a.reserve(request, gpus)
			}
			assignments[request] = assignment
		}
	}
	return assignments
}

// decide returns the decision for the waiting pods of one job.
func (a *allocation) decide(gang []*Request, freeGPUCount int) Decision {
	var needed Resources
	for _, request := range gang {
		needed = needed.add(request.Resources)
	}
	first, total := gang[0], a.used.add(needed)
	visible, isStarted := first.VisibleGPUs, a.startedJobs[first.Job]
	needsFinalList, needsEstimate := needed.GPUs > 0 && !visible.IsFinal, first.ShareCount > 1 && !visible.HasEstimate
	// An idle machine admits any one job, because a manifest that is sized for a cluster could otherwise never run.
	isIdle := len(a.startedJobs) == 0 && a.used == Resources{}
	mayOvercommit := isIdle || isStarted
	switch {
	case needsFinalList || needsEstimate:
		return Decision{Wait, ReasonWaiting, "nvidia-smi has not listed the GPUs yet"}
	case needed.Files > a.capacity.Files:
		return Decision{Block, ReasonWaiting, fmt.Sprintf("the job needs a limit on open files (ulimit -Hn) of at least %d; "+
			"stop the commands that use the local cluster, and start it from a shell with a higher limit", needed.Files+ReservedFiles+1)}
	case needed.GPUs > int64(len(visible.Devices)):
		return Decision{Reject, "OutOf" + wellknown.GPUResource,
			fmt.Sprintf("the job requests %d of %s, but this machine has %d available", needed.GPUs, wellknown.GPUResource, len(visible.Devices))}
	case len(gang) < first.GangSize && !isStarted:
		return Decision{Wait, ReasonWaiting, "the job's other pods have not been created"}
	case needed.GPUs > int64(freeGPUCount):
		return Decision{Wait, wellknown.ReasonInsufficientResources, "not enough GPUs are free"}
	case slices.ContainsFunc(gang, a.hasMetricsConflict):
		return Decision{Wait, ReasonWaiting, "another trial may report its metrics at the same port or path"}
	case !mayOvercommit && needed.MilliCPU > 0 && total.MilliCPU > a.capacity.MilliCPU:
		return Decision{Wait, wellknown.ReasonInsufficientResources, "not enough CPU is free"}
	case !mayOvercommit && needed.Memory > 0 && total.Memory > a.capacity.Memory:
		return Decision{Wait, wellknown.ReasonInsufficientResources, "not enough memory is free"}
	case total.Files > a.capacity.Files:
		return Decision{Wait, wellknown.ReasonInsufficientResources,
			"not enough file descriptors are free; raise the limit on open files (ulimit -n) to run more pods at once"}
	}
	return Decision{Action: Start}
}

func (a *allocation) reserve(request *Request, gpus []string) {
	a.used = a.used.add(request.Resources)
	for _, gpu := range gpus {
		if request.ShareCount > 0 {
			a.gpuLoad[gpu]++
		} else {
			a.heldGPUs[gpu] = true
		}
	}
	if request.hasUnknownMetricsSource {
		a.unknownSourceJobs[request.Job] = true
	} else if request.metricsSource != "" {
		a.metricsSources[request.metricsSource] = true
	}
}

// hasMetricsConflict reports whether a pod could read another pod's metrics. An unknown source may equal any other, but
// it does not exclude the pods of its own job, which may be unable to finish without one another.
func (a *allocation) hasMetricsConflict(request *Request) bool {
	if request.hasUnknownMetricsSource {
		return !a.unknownSourceJobs[request.Job] && len(a.unknownSourceJobs)+len(a.metricsSources) > 0
	}
	mayBeInUse := a.metricsSources[request.metricsSource] || len(a.unknownSourceJobs) > 0
	return request.metricsSource != "" && mayBeInUse
}

// selectSharedGPUs returns the GPUs for one of shareCount parallel trials: an equal part of devices, and at least one.
// It avoids those that are held exclusively, unless all are, because a trial with no GPU would silently use the CPU.
func (a *allocation) selectSharedGPUs(devices []string, shareCount int) []string {
	candidates := a.removeHeld(devices)
	if len(candidates) == 0 {
		candidates = slices.Clone(devices)
	}
	if len(candidates) == 0 {
		return nil
	}
	selected := a.sortByLoad(candidates)[:max(len(candidates)/shareCount, 1)]
	return slices.DeleteFunc(candidates, func(gpu string) bool { return !slices.Contains(selected, gpu) })
}

// removeHeld returns a copy of devices without those that a pod holds exclusively.
func (a *allocation) removeHeld(devices []string) []string {
	return slices.DeleteFunc(slices.Clone(devices), func(gpu string) bool { return a.heldGPUs[gpu] })
}

// sortByLoad returns a copy of devices in which those that the fewest trials share come first.
func (a *allocation) sortByLoad(devices []string) []string {
	return slices.SortedStableFunc(slices.Values(devices), func(x, y string) int { return cmp.Compare(a.gpuLoad[x], a.gpuLoad[y]) })
}
