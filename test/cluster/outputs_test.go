//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func checkOutputDirectories(u *user) {
	checkNamedOutputClaim(u)
	checkCreatedOutputClaim(u)
}

// createOutputVolume reserves a new directory for a claim, and returns its path. source is a format for the volume's source.
func (u *user) createOutputVolume(claimName, source string) string {
	u.Helper()
	directory := u.TempDir()
	u.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s}, spec: {
  capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], claimRef: {namespace: %[1]s, name: %[2]s}, %s,
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`,
		u.namespace, claimName, fmt.Sprintf(source, directory)))
	return directory
}

func (u *user) copyOutputFile(source string) string {
	u.Helper()
	content, err := os.ReadFile(u.do("", "regatta", "cp", "-n", u.namespace, source, u.TempDir()))
	if err != nil {
		u.Fatal(err)
	}
	return string(content)
}

func listOutputDirectories(pattern string) (names []string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		names = append(names, filepath.Base(path))
	}
	return names
}

// checkNamedOutputClaim runs Hyperband as the image's user, so the helpers run in that image. It leaves the namespace restricted.
func checkNamedOutputClaim(u *user) {
	volume := u.createOutputVolume("data", "hostPath: {path: %q}")
	u.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	tune := func(name string, flags ...string) string {
		const script = "echo {x}@{epochs} >> {output_dir}/history; umask 077; echo {trial} > {output_dir}/name; echo loss=$(({x} - 9 * {epochs}))"
		return u.do("", "regatta", append(append([]string{
			"tune", "-n", u.namespace, "--name", name, "--image", "busybox:local", "--output-claim", "data", "--retain=false",
			"--param", "x=1..2", "--param", "epochs=1..2", "--minimize", "loss", "-j", "2",
		}, flags...), "--", "sh", "-c", script)...)
	}
	u.contains(tune("band", "--algorithm", "hyperband:resource_name=epochs,r_l=2,eta=2"), "in the claim data; regatta cp")
	best := u.field("experiment/band", ".status.currentOptimalTrial.bestTrialName")
	u.equal("the promoted trial's history", u.copyOutputFile("band:history"), "1@1\n1@2\n")
	u.equal("a file with the mode 0600", u.copyOutputFile("band:name"), best+"\n")
	missing, _ := u.try("", "regatta", "cp", "-n", u.namespace, "band:model.pt", u.TempDir())
	u.contains(missing, `has no "model.pt"; it holds history, name`)
	location, _ := u.try("", "regatta", "best", "-n", u.namespace, "band", "-o", "dir")
	u.contains(location, "at band/"+best+" in the claim data")

	tune("other", "--trials", "1")
	u.do("", "regatta", "delete", "-n", u.namespace, "other")
	u.equal("the directories in the claim", listOutputDirectories(volume+"/*"), []string{"band"})
	u.equal("the claim's phase", u.field("pvc/data", ".status.phase"), "Bound")

	if err := os.Chmod(volume, 0o755); err != nil {
		u.Fatal(err)
	}
	u.kubectl("label", "namespace", u.namespace, "pod-security.kubernetes.io/enforce=restricted")
	u.equal("a file of a trial that the namespace no longer admits", u.copyOutputFile("band:history"), "1@1\n1@2\n")
}

// checkCreatedOutputClaim uses a volume that only root can write to, unless the pod has an fsGroup.
func checkCreatedOutputClaim(u *user) {
	const modelSize = 64 << 20 // The kubelet rotates a log at 10 MiB.
	e := experiment{
		values: "'1', '2', '3'", spec: "outputs: {keepBest: 1, size: 1Gi}",
		container: fmt.Sprintf(`image: busybox:local, securityContext: {runAsUser: 1234, runAsNonRoot: true, allowPrivilegeEscalation: false,
  capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}},
  command: [sh, -ec, "umask 077; yes @ | head -c %d > $REGATTA_OUTPUT_DIR/model; echo loss=@"]`, modelSize),
	}
	u.apply(e.String())
	u.await("regatta why explains the claim", func() bool {
		answer, _ := u.try("", "regatta", "why", "-n", u.namespace, "e")
		return strings.Contains(answer, "The claim e-outputs has no volume")
	})
	volume := u.createOutputVolume("e-outputs", "local: {path: %q}")
	u.run(e)
	u.await("the directories have been pruned", func() bool { return u.field("experiment/e", ".status.outputs.pendingIndexes") == "" })
	best := u.field("experiment/e", ".status.currentOptimalTrial.bestTrialName")
	u.equal("the remaining directories", listOutputDirectories(volume+"/e/*"), []string{best})
	u.equal("that the model is whole", u.copyOutputFile("e:model") == strings.Repeat("1\n", modelSize/2), true)
	for _, trial := range u.trials("e") {
		if trial.Name != best {
			message, _ := u.try("", "regatta", "cp", "-n", u.namespace, trial.Name, u.TempDir())
			u.contains(message, "was pruned")
		}
	}
	u.await("no pod or Job remains", func() bool { return u.kubectl("get", "pods,jobs", "-o", "name") == "" })
	u.do("", "regatta", "delete", "-n", u.namespace, "e")
	u.await("only the named claim remains", func() bool { return u.kubectl("get", "pvc", "-o", "name") == "persistentvolumeclaim/data" })
}
