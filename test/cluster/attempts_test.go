//go:build cluster

package cluster

import (
	"fmt"
	"strings"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// resumingScript takes a redirection for its metrics. Its first attempt saves epoch 4, reports up to epoch 6, and hangs.
const resumingScript = `: @; cd $REGATTA_OUTPUT_DIR; trap 'exit 143' TERM; first=1; test -e checkpoint && first=5
for epoch in $(seq $first 10); do
  echo "epoch $epoch loss=$first$epoch" %s
  if test $first$epoch = 16; then : > checkpoint; sleep 1000 & wait; fi
done`

func testResumedTrials(u *user) {
	u.apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: attempts}, spec: {storageClassName: attempts,
  capacity: {storage: 1Gi}, accessModes: [ReadWriteMany], hostPath: {path: /var/lib/attempts, type: DirectoryOrCreate}}}`)
	u.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: results}, spec: {storageClassName: attempts,
  accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
	newExperiment := func(name, redirection, spec string) experiment {
		container := fmt.Sprintf("image: busybox:local, command: [sh, -c, %q]", fmt.Sprintf(resumingScript, redirection))
		return experiment{name: name, values: "'1'", container: container, spec: "outputs: {claimName: results}, " + spec}
	}
	const fileCollector = "metricsCollectorSpec: {collector: {kind: File}, source: {fileSystemPath: {%s}}}"
	resumed := []experiment{
		newExperiment("stdout", "", ""),
		newExperiment("file", ">> /var/log/katib/metrics.log", fmt.Sprintf(fileCollector, "")),
		newExperiment("in-place", ">> metrics.log", fmt.Sprintf(fileCollector, "path: '/regatta/output/*.log', inPlace: true")),
	}
	for _, e := range append(resumed, newExperiment("timeout", "", "maxTrialDurationSeconds: 3")) {
		u.apply(e.String())
	}
	for _, e := range resumed {
		u.await(e.name+" has reported epoch 6", func() bool {
			return strings.Contains(u.kubectl("get", "trials", "-l", v1beta1.LabelExperiment+"="+e.name,
				"-o", "jsonpath={.items[*].status.observation.metrics[0].latest}"), "16")
		})
		u.kubectl("delete", "pod", u.trials(e.name)[0].Status.Pods[0], "--wait=false")
	}
	u.kubectl("wait", "experiments", "--all", "--for=condition=Succeeded", "--timeout=3m")
	for _, e := range resumed {
		trial := u.trials(e.name)[0]
		u.equal("the curve of "+e.name, strings.Join(u.curve(trial), " "), "11 12 13 14 55 56 57 58 59 510")
		u.equal("the result of "+e.name, []any{trial.Status.Observation.Metrics[0].Min, trial.Status.Resumed}, []any{"11", true})
	}
	timedOut := u.trials("timeout")[0]
	u.equal("the trial with a timeout", []any{timedOut.HasTimedOut(), timedOut.Scores() != nil}, []any{true, true})
}
