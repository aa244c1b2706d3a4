package receiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/podstatus"
	"github.com/regatta-ml/regatta/internal/kube/trialpod"
	"github.com/regatta-ml/regatta/internal/metrics/dbmanager"
)

// A container runs before its pod's status has its address and its ID, so the lookup of an unknown caller is retried.
const (
	senderLookupInterval, senderLookupTimeout = 20 * time.Millisecond, 15 * time.Second
	readerLookupInterval, readerLookupTimeout = 500 * time.Millisecond, 3 * time.Second
)

const nameIndex = "name"

func getNameIndexKeys(trial client.Object) []string { return []string{trial.GetName()} }

// caller is the peer of a call.
type caller struct {
	// ip is nil on a Unix socket, which only the owner of a local cluster can reach.
	ip net.IP
}

func newCaller(address net.Addr) caller {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return caller{tcp.IP}
	}
	return caller{}
}

// canReadAll reports whether the caller owns a local cluster, or has been allowed to forward a port of the operator's pod.
// Other loopback addresses do not qualify, since a service mesh's proxy delivers every call from one.
func (c caller) canReadAll() bool {
	return c.ip == nil || c.ip.Equal(net.IPv4(127, 0, 0, 1)) || c.ip.Equal(net.IPv6loopback)
}

// matchesPod reports whether the caller can be pod. The address of a terminal pod is reused, and that of a node is shared.
func (c caller) matchesPod(pod *corev1.Pod) bool {
	if podstatus.IsTerminal(pod) {
		return false
	}
	if c.ip == nil {
		return true
	}
	return !pod.Spec.HostNetwork && slices.ContainsFunc(pod.Status.PodIPs, func(p corev1.PodIP) bool { return c.ip.Equal(net.ParseIP(p.IP)) })
}

// sender is one run of the container that pushes a pod's metrics.
type sender struct {
	trial                  *v1beta1.Trial
	pod                    *corev1.Pod
	container, containerID string
}

func (s sender) getKey() string { return string(s.trial.UID) + string(s.pod.UID) + s.containerID }

// isReplacedBy reports whether pod shows that the container has restarted or its pod has been recreated. Only the latest run counts.
func (s sender) isReplacedBy(pod corev1.Pod) bool {
	if pod.UID != s.pod.UID {
		return pod.Name == s.pod.Name && pod.CreationTimestamp.After(s.pod.CreationTimestamp.Time)
	}
	containerID, _ := trialpod.GetLatestRun(&pod, s.container)
	return containerID != "" && containerID != s.containerID
}

// matchSenders returns the senders among trial's pods that the caller can be. mayAppear is true if the cache may yet show another.
func (c caller) matchSenders(trial *v1beta1.Trial, pods []corev1.Pod) (senders []sender, mayAppear bool) {
	if len(trial.Validate()) > 0 {
		return nil, false
	}
	mayAppear = !trial.Finished() && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !podstatus.IsTerminal(&pod) })
	for i := range pods {
		pod := &pods[i]
		isEligible := c.ip != nil || trialpod.IsPrimary(trial, pod) // A Unix socket does not distinguish the pods.
		if !isEligible || !c.matchesPod(pod) {
			awaitsAddress := !podstatus.IsTerminal(pod) && len(pod.Status.PodIPs) == 0
			mayAppear = mayAppear || awaitsAddress
			continue
		}
		container := cmp.Or(trialpod.GetPushingContainer(trial, pod), trialpod.GetMainContainer(trial, pod))
		containerID, hasEnded := trialpod.GetLatestRun(pod, container)
		isRestarting := hasEnded && podstatus.GetContainerStatus(pod, container).State.Waiting != nil
		if containerID == "" || isRestarting {
			mayAppear = true
		} else {
			senders = append(senders, sender{trial, pod, container, containerID})
		}
	}
	return senders, mayAppear
}

// identifySender returns the sender that the caller is, if it is a pod of a Trial named trialName.
func (r *receiver) identifySender(ctx context.Context, c caller, trialName string) (s sender, err error) {
	err = wait.PollUntilContextTimeout(ctx, senderLookupInterval, senderLookupTimeout, true, func(ctx context.Context) (bool, error) {
		var err error
		s, err = r.findSender(ctx, c, trialName)
		return s.pod != nil, err
	})
	if errors.Is(err, dbmanager.ErrPermissionDenied) || wait.Interrupted(err) {
		err = fmt.Errorf("%w: only a running pod of the trial %.100q can report its metrics, and not from the host's network",
			dbmanager.ErrPermissionDenied, trialName)
	}
	return s, err
}

// findSender returns the zero sender and no error if the cache does not show the caller yet.
func (r *receiver) findSender(ctx context.Context, c caller, trialName string) (sender, error) {
	trials, err := r.listTrials(ctx, trialName)
	if err != nil {
		return sender{}, err
	}
	notFoundErr := dbmanager.ErrPermissionDenied
	for i := range trials {
		trial := &trials[i]
		pods, err := trialpod.List(ctx, r.client, trial)
		if err != nil {
			return sender{}, err
		}
		candidates, mayAppear := c.matchSenders(trial, pods)
		awaitsLabel := !trial.Finished() && trialpod.MayLackLabel(r.client.Scheme(), trial)
		if mayAppear || awaitsLabel {
			notFoundErr = nil
		}
		for _, candidate := range candidates {
			_, isOwned := r.buffers.Get(candidate.getKey()) // A sender that has a buffer has been verified.
			if !isOwned {
				isOwned, err = trialpod.IsTransitivelyOwnedBy(ctx, r.apiReader, candidate.pod, trial)
			}
			if isOwned {
				return candidate, nil
			}
		}
		if err != nil {
			return sender{}, err
		}
	}
	return sender{}, notFoundErr
}

// listTrials returns the cached Trials of a name, which is NAME or NAMESPACE/NAME.
func (r *receiver) listTrials(ctx context.Context, name string) ([]v1beta1.Trial, error) {
	namespace, name, isQualified := strings.Cut(name, "/")
	if !isQualified {
		namespace, name = "", namespace
	}
	var trials v1beta1.TrialList
	err := r.client.List(ctx, &trials, client.MatchingFields{nameIndex: name}, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(trials.Items, func(t v1beta1.Trial) bool { return isQualified && t.Namespace != namespace }), err
}

// findReadableTrial returns the Trial of a name in the caller's namespace. Its error does not reveal whether another namespace has one.
func (r *receiver) findReadableTrial(ctx context.Context, c caller, name string) (readable *v1beta1.Trial, err error) {
	trials, err := r.listTrials(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case c.canReadAll() && len(trials) == 1:
		return &trials[0], nil
	case c.canReadAll():
		return nil, fmt.Errorf("%w: %d Trials are named %.100q; name one, as NAME or NAMESPACE/NAME",
			dbmanager.ErrPermissionDenied, len(trials), name)
	}
	hasCallerIP := client.MatchingFields{"status.podIP": c.ip.String()}
	err = wait.PollUntilContextTimeout(ctx, readerLookupInterval, readerLookupTimeout, true, func(ctx context.Context) (bool, error) {
		for i := range trials {
			var pods corev1.PodList
			if err := r.apiReader.List(ctx, &pods, client.InNamespace(trials[i].Namespace), hasCallerIP); err != nil {
				return false, err
			}
			if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return c.matchesPod(&pod) }) {
				readable = &trials[i]
			}
		}
		return readable != nil, nil
	})
	if wait.Interrupted(err) {
		err = fmt.Errorf("%w: the caller is not a pod in the namespace of a Trial named %.100q", dbmanager.ErrPermissionDenied, name)
	}
	return readable, err
}
