package scheduler

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

func newFinalList(devices string) GPUList {
	return GPUList{Devices: parseDeviceList(devices), IsFinal: true, HasEstimate: true}
}

// describePlan plans for requests, oldest first. For each that is not running it returns its GPUs if it starts, "full" if it
// waits for resources, and otherwise its action. A request with no Job is a job of its own.
func describePlan(capacity Resources, visible GPUList, requests ...Request) string {
	var pointers []*Request
	for i, request := range requests {
		request.Sequence, request.VisibleGPUs = i, visible
		if request.Job == "" {
			request.Job = types.UID(strconv.Itoa(i))
		}
		pointers = append(pointers, &request)
	}
	assignments := Plan(slices.Clone(pointers), capacity)
	var results []string
	for _, request := range pointers {
		switch assignment := assignments[request]; {
		case request.IsRunning:
		case assignment.Action == Start:
			results = append(results, fmt.Sprint(assignment.GPUs))
		case assignment.Reason == wellknown.ReasonInsufficientResources:
			results = append(results, "full")
		default:
			results = append(results, map[Action]string{Wait: "wait", Block: "block", Reject: "reject"}[assignment.Action])
		}
	}
	return strings.Join(results, " ")
}

func requestCPUs(job types.UID, count int64) Request {
	return Request{Job: job, Resources: Resources{MilliCPU: count * 1000}}
}

func requestGPUs(job types.UID, count int64) Request {
	return Request{Job: job, Resources: Resources{GPUs: count}}
}

func markRunning(request Request, gpus ...string) Request {
	request.IsRunning, request.GPUs = true, gpus
	return request
}

func TestPlanOrdersJobsWithinTheCapacity(t *testing.T) {
	capacity := Resources{MilliCPU: 4000, Memory: 8, Files: 20}
	cpus, gpus := requestCPUs, requestGPUs
	highPriority, gangMember := cpus("b", 3), cpus("a", 9)
	highPriority.Priority, gangMember.GangSize = 1, 2
	memory, fewFiles := Request{Resources: Resources{Memory: 5}}, Request{Resources: Resources{Files: 8}}
	for name, test := range map[string]struct {
		requests []Request
		expected string
	}{
		"by age":                               {[]Request{cpus("a", 3), cpus("b", 3)}, "[] full"},
		"by priority first":                    {[]Request{cpus("a", 3), highPriority}, "full []"},
		"an idle node admits any one job":      {[]Request{cpus("a", 9), cpus("a", 9), cpus("b", 1)}, "[] [] full"},
		"a busy node does not":                 {[]Request{markRunning(cpus("a", 0)), cpus("b", 9)}, "full"},
		"all pods of a job or none":            {[]Request{markRunning(cpus("a", 1)), cpus("b", 2), cpus("b", 2)}, "full full"},
		"an incomplete gang waits":             {[]Request{gangMember}, "wait"},
		"a replacement joins its job":          {[]Request{markRunning(cpus("a", 9)), gangMember}, "[]"},
		"small jobs do not starve a large one": {[]Request{markRunning(cpus("a", 2)), cpus("b", 4), cpus("c", 1), cpus("d", 0)}, "full full []"},
		"memory counts":                        {[]Request{memory, memory}, "[] full"},
		"file descriptors count":               {[]Request{{Resources: Resources{Files: 24}}, fewFiles, fewFiles, fewFiles}, "block [] [] full"},
		"GPUs are exclusive":                   {[]Request{markRunning(gpus("a", 1), "3"), gpus("b", 1), gpus("c", 1)}, "[5] full"},
		"GPUs are exclusive within a job":      {[]Request{cpus("a", 1), gpus("a", 1), gpus("a", 1)}, "[] [3] [5]"},
		"a waiting job reserves a free GPU":    {[]Request{markRunning(gpus("a", 1), "3"), gpus("b", 2), gpus("c", 1)}, "full full"},
		"more GPUs than exist are rejected":    {[]Request{gpus("a", 2), gpus("a", 1), gpus("b", 2)}, "reject reject [3 5]"},
	} {
		if actual := describePlan(capacity, newFinalList("3,5"), test.requests...); actual != test.expected {
			t.Errorf("%s: got %s; expected %s", name, actual, test.expected)
		}
	}
}

func TestPlanSharesGPUs(t *testing.T) {
	share := func(count int) []Request { return slices.Repeat([]Request{{ShareCount: count}}, count) }
	exclusive := requestGPUs("", 1)
	holder, sharer := markRunning(exclusive, "0"), markRunning(Request{ShareCount: 2}, "0")
	for name, test := range map[string]struct {
		visible  GPUList
		requests []Request
		expected string
	}{
		"a single trial gets all":            {newFinalList("0,1,2"), share(1), "[0 1 2]"},
		"parallel trials get equal parts":    {newFinalList("4,5,6,7"), share(2), "[4 5] [6 7]"},
		"a remainder is not assigned":        {newFinalList("0,1,2"), share(2), "[0] [1]"},
		"more trials than GPUs share evenly": {newFinalList("0,1"), share(5), "[0] [1] [0] [1] [0]"},
		"a new trial gets the lowest load":   {newFinalList("0,1"), []Request{sharer, {ShareCount: 2}}, "[1]"},
		"trials start with no GPUs":          {newFinalList(""), share(2), "[] []"},
		"trials avoid an exclusive GPU":      {newFinalList("0,1"), append(share(2), holder), "[1] [1]"},
		"trials use it if there is no other": {newFinalList("0"), append(share(1), holder), "[0]"},
		"a request prefers an unshared GPU":  {newFinalList("0,1"), []Request{sharer, exclusive, exclusive}, "[1] [0]"},
		"only a request waits for nvidia-smi": {
			GPUList{Devices: []string{"0", "1"}, HasEstimate: true}, append(share(2), Request{}, exclusive), "[0] [1] [] wait",
		},
		"a single trial needs no estimate": {GPUList{}, []Request{{ShareCount: 1}, {ShareCount: 2}}, "[] wait"},
	} {
		if actual := describePlan(Resources{}, test.visible, test.requests...); actual != test.expected {
			t.Errorf("%s: got %s; expected %s", name, actual, test.expected)
		}
	}
}

func TestPlanSeparatesPodsThatCouldReadTheSameMetrics(t *testing.T) {
	newRequest := func(job, container, annotations string) Request {
		const format = "{metadata: {annotations: {%s}, ownerReferences: [{uid: %s, controller: true}]}, spec: {initContainers: [{name: %s}]}}"
		pod := &corev1.Pod{}
		checkNoError(t, yaml.Unmarshal(fmt.Appendf(nil, format, annotations, job, container), pod))
		return *NewRequest(pod)
	}
	known := func(job, source string) Request {
		return newRequest(job, wellknown.MetricsContainer, wellknown.AnnotationMetricsSource+": '"+source+"'")
	}
	unknown := func(job string) Request { return newRequest(job, wellknown.MetricsContainer, "") }
	noSidecar := newRequest("other", "init", "")
	for name, test := range map[string]struct {
		requests []Request
		expected string
	}{
		"a shared source is exclusive":            {[]Request{known("a", ":1"), known("b", ":1"), known("c", ":2")}, "[] wait []"},
		"private sources do not conflict":         {[]Request{known("a", ""), known("b", "")}, "[] []"},
		"unknown sources run one at a time":       {[]Request{unknown("a"), unknown("b"), noSidecar}, "[] wait []"},
		"an unknown source excludes a shared one": {[]Request{markRunning(unknown("a")), known("b", ":1"), known("c", "")}, "wait []"},
		"a shared source excludes an unknown one": {[]Request{markRunning(known("a", ":1")), unknown("b")}, "wait"},
		"a pod joins its running job":             {[]Request{markRunning(unknown("a")), unknown("b"), unknown("a")}, "wait []"},
	} {
		if actual := describePlan(Resources{}, newFinalList(""), test.requests...); actual != test.expected {
			t.Errorf("%s: got %s; expected %s", name, actual, test.expected)
		}
	}
}

func TestPortsAreStableWithinAJobUntilReleased(t *testing.T) {
	var ports PortAllocator
	expand := func(job types.UID) []string {
		value, err := ports.Expand(t.Context(), job, "$(REGATTA_PORT_A) $(REGATTA_PORT_B) $(REGATTA_PORT_A) $(OTHER)")
		checkNoError(t, err)
		return strings.Fields(value)
	}
	first, other := expand("a"), expand("b")
	distinct := slices.Compact(slices.Sorted(slices.Values([]string{first[0], first[1], other[0], other[1]})))
	if !slices.Equal(expand("a"), []string{first[0], first[1], first[0], "$(OTHER)"}) || len(distinct) != 4 {
		t.Errorf("got %v and %v for two jobs", first, other)
	}
	ports.Release("a")
	if len(ports.reservations) != 2 || !slices.Equal(expand("b"), other) {
		t.Errorf("got the reservations %v; expected only those of job b", ports.reservations)
	}
	ports.Release("b")
}
