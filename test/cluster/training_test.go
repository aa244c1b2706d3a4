//go:build cluster

package cluster

import (
	"fmt"
	"regexp"
	"strings"
)

// Every replica serves its name, and fetches the others' by what TF_CONFIG or MASTER_ADDR says and by their short names.
func names(u *user) {
	replicas := func(container, script string, roles ...string) (specs string) {
		script = "hostname > /tmp/index.html; httpd -p 2222 -h /tmp; for to in " + script + "; do until timeout 2 wget -qO- $to:2222; do sleep 0.5; done; done; " +
			"touch /tmp/done; for to in $ALL; do while timeout 2 wget -qO /dev/null $to:2222 && ! timeout 2 wget -qO /dev/null $to:2222/done; do sleep 0.5; done; done"
		for _, role := range roles {
			specs += fmt.Sprintf("%s, restartPolicy: Never, template: {spec: {containers: [{name: %s, image: busybox:local, command: [sh, -c, %q]}]}}}, ", role, container, script)
		}
		return specs
	}
	const tf, torch = `${ALL:=tf-chief-0 tf-worker-0 tf-worker-1}`, `${ALL:=torch-master-0 torch-worker-0 torch-worker-1}`
	u.run(text(fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: tf}, spec: {runPolicy: {waitForAllReplicas: true}, tfReplicaSpecs: {%s}}}
---
{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: torch}, spec: {runPolicy: {waitForAllReplicas: true}, pytorchReplicaSpecs: {%s}}}`,
		replicas("tensorflow", `$(echo $TF_CONFIG | grep -o '[a-z0-9.-]*:2222' | cut -d: -f1) `+tf, "Chief: {replicas: 1", "Worker: {replicas: 2"),
		replicas("pytorch", "$MASTER_ADDR torch-master-0."+u.namespace+".svc "+torch, "Master: {replicas: 1", "Worker: {replicas: 2"))))
	u.equal("whom tf-worker-1 reached", u.reached("tf-worker-1"), "tf-chief-0 tf-worker-0 tf-worker-1 tf-chief-0 tf-worker-0 tf-worker-1")
	u.equal("whom torch-worker-0 reached", u.reached("torch-worker-0"), "torch-master-0 torch-master-0 torch-master-0 torch-worker-0 torch-worker-1")
}

func (u *user) reached(pod string) string {
	return strings.Join(regexp.MustCompile(`(?m)^[a-z]+-[a-z]+-\d$`).FindAllString(u.kubectl("logs", pod), -1), " ")
}

func mpiJob(u *user) {
	pod := func(command string) string {
		return `template: {spec: {terminationGracePeriodSeconds: 1, volumes: [{name: usr, hostPath: {path: /usr}}],
  containers: [{name: mpi, image: machine:local, volumeMounts: [{name: usr, mountPath: /usr, readOnly: true}], ` + command + `}]}}`
	}
	u.run(text(`{apiVersion: kubeflow.org/v1, kind: MPIJob, metadata: {name: m}, spec: {mpiReplicaSpecs: {
  Launcher: {replicas: 1, ` + pod(`command: [orterun, --allow-run-as-root, --bind-to, none, -np, "2", sh, -c, 'echo rank $OMPI_COMM_WORLD_RANK on $(uname -n)']`) + `},
  Worker: {replicas: 2, ` + pod("") + `}}}}`))
	u.contains(u.kubectl("logs", "m-launcher"), "rank 0 on m-worker-0", "rank 1 on m-worker-1")
}
