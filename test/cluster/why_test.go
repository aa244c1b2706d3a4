//go:build cluster

package cluster

import (
	"fmt"
	"strings"
)

// why waits until regatta why says some things.
func (u *user) why(name string, wants ...string) {
	u.Helper()
	var said string
	defer func() { u.contains(said, wants...) }()
	u.await("regatta why gives the cause for "+name, func() bool {
		said = u.do("", "regatta", "why", "-n", u.namespace, name)
		return strings.Contains(said, wants[0])
	})
}

func causes(u *user) {
	job := func(name, container string) {
		u.apply(fmt.Sprintf(`{apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: %s}, spec: {pytorchReplicaSpecs: {
  Master: {restartPolicy: Never, template: {spec: {containers: [{name: pytorch, %s}]}}}}}}`, name, container))
	}
	const hog = "image: standin:local, args: [hog, '@'], resources: {limits: {memory: 32Mi}}"
	job("memory", hog)
	job("room", "image: standin:local, resources: {requests: {cpu: 500}}")
	job("image", `image: "127.0.0.1:1/absent:1"`) // on the cluster's own loopback, where nothing listens
	u.apply(experiment{name: "trial", values: "'1'", container: hog}.String())
	u.apply(experiment{name: "secret", values: "'1'", container: "image: standin:local, args: ['@'], envFrom: [{secretRef: {name: keys}}]"}.String())
	u.why("memory", "OOMKilled", "| loading everything", "resources.limits.memory")
	u.why("trial", "OOMKilled", "| loading everything", "resources.limits.memory")
	u.why("room", "Insufficient cpu", "It asks for cpu=500.", "No node has room")
	u.why("image", "127.0.0.1:1/absent:1", "imagePullSecrets")
	u.why("secret", `secret "keys" not found`, "Create the object that the message names")

	u.kubectl("create", "quota", "none", "--hard=pods=0")
	u.await("the quota applies", func() bool { return u.field("quota/none", ".status.hard.pods") == "0" })
	u.apply(experiment{name: "quota", values: "'1'", args: "print @ 1 0s"}.String())
	u.do("#!/bin/sh\n#SBATCH -a 1-2\ntrue", "regatta", "run", "-n", u.namespace, "--detach", "--image", "busybox:local", "-")
	u.why("quota", "exceeded quota: none", "describe resourcequota")
	u.why("stdin", "exceeded quota: none", "describe resourcequota")
	u.do("", "regatta", "delete", "-n", u.namespace, "memory", "room", "image", "trial", "secret", "quota", "stdin")
}

// The search needs no manifest, and its logs and its report outlast the trials.
func tune(u *user) {
	out := u.do("", "regatta", "tune", "-n", u.namespace, "--image", "busybox:local", "-p", "x=1,2", "--minimize", "loss", "-j", "2", "--", "echo", "loss={x}", "$(HOME) *")
	u.contains(out, "Trials: 2 succeeded")
	u.contains(u.do("", "regatta", "report", "-n", u.namespace, "-o", "-"), "loss=1 $(HOME) *")
	best := u.do("", "regatta", "best", "-n", u.namespace, "-o", "job")
	u.run(text(best))
}

func operatorStopped(u *user) {
	scale := func(n string) {
		u.do("", "kubectl", "-n", "kubeflow", "scale", "deployment/regatta-operator", "--replicas="+n)
	}
	scale("0")
	u.await("the operator has gone", func() bool {
		return u.do("", "kubectl", "-n", "kubeflow", "get", "pods", "-l", "app.kubernetes.io/name=regatta-operator", "-o", "name") == ""
	})
	u.apply(experiment{args: "print @ 1 0s"}.String())
	u.why("e", "No operator is running", "kubectl -n kubeflow describe deployment regatta-operator")
	scale("1")
	u.why("e", "Nothing has gone wrong")
}
