package node

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

const (
	singleContainer = "restartPolicy: Never, containers: [{name: main}]"
	withSidecar     = singleContainer + ", initContainers: [{name: sidecar, restartPolicy: Always}]"
)

func TestInitContainersRunInOrderAndSidecarsStopLast(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", "", singleContainer+", initContainers: [{name: first}, {name: sidecar, restartPolicy: Always}, {name: second}]")
		f.advance(time.Second)
		f.checkStatus("p", "Pending first=running sidecar=ContainerCreating second=ContainerCreating main=ContainerCreating")
		f.exit("first", 0)
		f.advance(time.Second)
		f.exit("second", 0)
		f.checkStatus("p", "Running first=Completed(0) sidecar=running second=Completed(0) main=running")
		f.advance(time.Second)
		f.exit("main", 0)
		f.exit("sidecar", 1)
		f.checkEvents("0s start first", "1s start sidecar", "1s start second", "2s start main", "3s terminate sidecar")
		f.checkStatus("p", "Succeeded first=Completed(0) sidecar=Error(1) second=Completed(0) main=Completed(0)")
	})
}

func TestFailedInitContainerFailsThePod(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", "", singleContainer+", initContainers: [{name: init}]")
		f.exit("init", 2)
		f.checkEvents("0s start init")
		f.checkStatus("p", "Failed init=Error(2) main=ContainerCreating")
	})
}

func TestShortPodIsWrittenOnce(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", "", singleContainer)
		f.advance(initialStatusDelay - time.Millisecond)
		f.exit("main", 0)
		f.advance(time.Second)
		f.checkStatus("p", "Succeeded main=Completed(0)")
		f.checkEqual("the number of status updates", f.updateCount, 1)
	})
}

func TestRestartPolicies(t *testing.T) {
	for _, test := range []struct {
		policy   string
		exitCode int32
		expected string
	}{
		{"Never", 0, "Succeeded init=Completed(0) main=Completed(0)"},
		{"Never", 1, "Failed init=Completed(0) main=Error(1)"},
		{"OnFailure", 0, "Succeeded init=Completed(0) main=Completed(0)"},
		{"OnFailure", 1, "Running init=Completed(0) main=running+1"},
		{"Always", 0, "Running init=Completed(0) main=running+1"},
	} {
		runNodeTest(t, func(f *nodeFixture) {
			f.attach("")
			f.createPod("p", "", "initContainers: [{name: init}], containers: [{name: main}], restartPolicy: "+test.policy)
			f.exit("init", 0)
			f.exit("main", test.exitCode)
			f.advance(time.Second)
			f.checkStatus("p", test.expected)
		})
	}
}

func TestRestartDelayDoublesUpToItsMaximum(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", "", withSidecar)
		f.advance(time.Second)
		f.checkEvents("0s start sidecar", "0s start main")
		for restartCount, milliseconds := range []time.Duration{100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000} {
			f.exit("sidecar", 0)
			if restartCount == 2 {
				f.checkStatus("p", "Running sidecar=CrashLoopBackOff+2 main=running")
			}
			f.advance(milliseconds * time.Millisecond)
			f.checkEvents(fmt.Sprint(time.Since(f.startTime), " start sidecar"))
		}
	})
}

func TestDeletionKillsAfterTheGracePeriod(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.createPod("p", "", withSidecar)
		f.deletePod("p", 10)
		f.advance(time.Second)
		f.exit("main", 0)
		f.advance(time.Minute)
		f.checkEvents("0s start sidecar", "0s start main", "0s terminate main", "1s terminate sidecar", "10s kill sidecar", "10s delete p")
	})
}

func TestActiveDeadlineFailsThePodAndExcludesPauses(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		session := f.attach("")
		f.createPod("p", "", "restartPolicy: Always, activeDeadlineSeconds: 10, terminationGracePeriodSeconds: 2, containers: [{name: main}]")
		f.advance(4 * time.Second)
		session.SetStopped(true)
		f.advance(20 * time.Second)
		session.SetStopped(false)
		f.advance(time.Minute)
		f.checkEvents("0s start main", "4s paused=true main", "24s paused=false main", "30s terminate main", "32s kill main")
		f.checkStatus("p", "Failed/DeadlineExceeded main=Error(137)")
	})
}

func TestControllerTerminatesAPausedPod(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		session := f.attach("")
		f.createPod("p", "", singleContainer)
		session.SetStopped(true)
		f.advance(time.Second)
		f.updatePod("p", func(pod *corev1.Pod) { pod.Generation, pod.Spec.ActiveDeadlineSeconds = 2, new(int64(1)) })
		f.exit("main", 0)
		f.checkEvents("0s start main", "0s paused=true main", "1s paused=false main", "1s terminate main")
		f.checkStatus("p", "Failed/DeadlineExceeded main=Completed(0)")
	})
}

func TestInterruptionRecordsNoExitAndRerunsOnlyUnfinishedContainers(t *testing.T) {
	for _, exitCode := range []int32{0, 143} {
		runNodeTest(t, func(f *nodeFixture) {
			session := f.attach("")
			f.createPod("p", "", "restartPolicy: Never, containers: [{name: done}, {name: main}, {name: slow}]")
			f.exit("done", 0)
			f.advance(time.Second)
			go session.Detach(3 * time.Second)
			f.advance(time.Second)
			f.exit("main", exitCode)
			f.advance(8 * time.Second)
			f.checkEvents("0s start done", "0s start main", "0s start slow", "1s terminate main", "1s terminate slow", "4s kill slow")
			f.checkStatus("p", "Pending done=Completed(0) main=NoSession slow=NoSession")

			f.attach("")
			f.checkEvents("10s start main", "10s start slow")
		})
	}
}

func TestInterruptionKeepsTheResultOfAFinishedPod(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		session := f.attach("")
		f.createPod("p", "", withSidecar)
		f.exit("main", 1)
		session.Detach(time.Second)
		f.advance(0)
		f.checkEvents("0s start sidecar", "0s start main", "0s terminate sidecar", "1s kill sidecar")
		f.checkStatus("p", "Failed sidecar=Error(137) main=Error(1)")
	})
}

func TestTransientStartErrorIsRetriedWithBackoff(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.startErr = fmt.Errorf("fork: %w", syscall.EAGAIN)
		f.attach("")
		f.createPod("p", "", singleContainer)
		f.checkStatus("p", "Pending main=Waiting")
		f.advance(time.Second)
		f.withLock(func() { f.startErr = errors.New("no such program") })
		f.advance(time.Minute)
		f.checkEvents("0s start main", "100ms start main", "300ms start main", "700ms start main", "1.5s start main")
		f.checkStatus("p", "Failed main=StartError(128)")
		f.checkEqual("the number of replies", len(f.replies), 0)
	})
}

func TestFailureOnAnUnusableHostIsADisruption(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		session := f.attach("")
		f.createPod("p", "", singleContainer)
		f.withLock(func() { f.hostErr = errors.New("the directory has gone") })
		f.exit("main", 1)
		f.checkStatus("p", "Pending main=Waiting")
		f.checkEqual("the note", f.replies[0].Note, "a pod cannot start: the directory has gone")

		f.advance(time.Minute)
		f.withLock(func() { f.hostErr = nil })
		session.Detach(0)
		f.attach("") // A new session ends the backoff.
		f.advance(time.Second)
		f.checkStatus("p", "Running main=running")
	})
}

func TestSetupErrorsFailThePodWithTheirReason(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.attach("")
		f.prepareErr = errors.New("the Secret does not exist")
		f.createPod("config", "", singleContainer)
		f.checkStatus("config", "Failed/CreateContainerConfigError main=ContainerCreating")
		f.fetchImages = func(context.Context, func(string)) *podruntime.SetupError {
			return &podruntime.SetupError{Container: "main", Reason: "ErrImagePull"}
		}
		f.createPod("image", "", withSidecar)
		f.checkStatus("image", "Failed/ErrImagePull sidecar=ContainerCreating main=ErrImagePull")
		f.checkEvents()
	})
}

func TestDeadlineCancelsAPull(t *testing.T) {
	runNodeTest(t, func(f *nodeFixture) {
		f.fetchImages = func(ctx context.Context, onPull func(string)) *podruntime.SetupError {
			onPull("large")
			<-ctx.Done()
			return &podruntime.SetupError{Reason: "ErrImagePull"}
		}
		f.attach("")
		f.createPod("p", "", singleContainer+", activeDeadlineSeconds: 5")
		f.advance(4 * time.Second)
		f.checkStatus("p", "Pending main=Waiting")
		f.advance(time.Second)
		f.checkStatus("p", "Failed/DeadlineExceeded main=ContainerCreating")
	})
}
