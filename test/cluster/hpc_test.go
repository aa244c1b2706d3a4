//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
)

func jobTemplate(name, resource, more string) string {
	return fmt.Sprintf("{apiVersion: ehpc.alicloud.kubeform.com/v1alpha1, kind: JobTemplate, metadata: {name: %s}, spec: {resource: {jobTemplateName: %[1]s, %s}, %s}}", name, resource, more)
}

// batch runs a script or a template, and returns the exit status with what it and then regatta logs print.
func (u *user) batch(name, text string) string {
	out, status := u.try(text, "regatta", "run", "-n", u.namespace, "--image", "busybox:local", "--replace", "-")
	logs, _ := u.try("", "regatta", "logs", "-n", u.namespace, name)
	return fmt.Sprint("status ", status, "\n", out, "\n", logs)
}

func batchJobs(u *user) {
	const odd = "it's \"$(HOSTNAME)\" $$ `id`\n#"
	variables, _ := json.Marshal([]map[string]string{{"Name": "ODD", "Value": odd}})
	resource := fmt.Sprintf(`arrayRequest: '3-7:4', variables: %q, stdoutRedirectPath: %q, commandLine: 'printf "<%%s>\n" "$ODD"; sleep 1; ls "/tmp/$ODD"; sleep 1000 &'`, variables, "/tmp/"+odd+"/%a.out")
	u.contains(u.batch("odd", jobTemplate("odd", resource, "")), "status 0", "[element 7] <"+strings.Replace(odd, "\n", "\n[element 7] ", 1)+">", "[element 3] 3.out")

	u.contains(u.batch("late", jobTemplate("late", `clockTime: '5', stdoutRedirectPath: /tmp/o, commandLine: 'trap "echo saved; exit" TERM; sleep 1000 & wait'`, "")),
		"status 1", "longer than its time limit", "saved")

	u.apply("{apiVersion: regatta.run/v1alpha1, kind: JobRun, metadata: {name: r}, spec: {image: i, serviceAccountName: absent, overrides: {commandLine: x}}}")
	u.await("it says why it has no pods", func() bool {
		return strings.Contains(u.field("jobrun/r", ".status.conditions[0].message"), `"absent" not found`)
	})

	u.apply(jobTemplate("kept", "commandLine: x", "terminationPolicy: DoNotTerminate, providerRef: {name: s}"))
	refusal, _ := u.try("", "kubectl", "-n", u.namespace, "delete", "jobtemplate/kept")
	u.contains(refusal, "its terminationPolicy is DoNotTerminate")
	u.await("it says that the sync is off", func() bool { return strings.Contains(u.field("jobtemplate/kept", ".status"), "regatta install --ehpc") })
	u.apply(jobTemplate("kept", "commandLine: x", ""))
	u.kubectl("delete", "jobtemplate/kept")
}

// hpcSettings runs alone, since it replaces the operator.
func hpcSettings(u *user) {
	asAda := jobTemplate("ada", "commandLine: id, runasUser: ada", "")
	u.contains(u.batch("ada", asAda), "status 1", "--hpc-user")
	u.do("", "regatta", "install", "--hpc-user", "ada=1234:99", "--ehpc")
	u.contains(u.batch("ada", asAda), "status 0", "uid=1234 gid=99")

	u.kubectl("create", "secret", "generic", "s", "--from-literal", `provider={"access_key": "a", "secret_key": "b", "endpoints": [{"ehpc": "127.0.0.1:1"}]}`)
	u.apply(jobTemplate("synced", "commandLine: x", "providerRef: {name: s}"))
	u.await("it has read the Secret", func() bool { return strings.Contains(u.field("jobtemplate/synced", ".status"), "--ehpc-endpoint") })
	u.do("", "regatta", "install", "--ehpc=false")
	u.equal("its right to Secrets", u.may(operatorAccount, "get secrets"), "[false]")

	// Each node asks for a CPU, and two fit on this machine only once the operator has given up its share.
	u.do("", "kubectl", "-n", "kubeflow", "set", "resources", "deployment/regatta-operator", "--requests=cpu=0")
	u.contains(u.batch("stdin", `#!/bin/sh
#SBATCH --nodes=2
set -- $(scontrol show hostnames)
if [ $SLURMD_NODENAME = $1 ]; then nc -l -p 7000 </dev/null; else until echo hello from $SLURM_NODEID | nc $1 7000; do sleep 0.2; done; fi`), "status 0", "[node 0] hello from 1")
}
