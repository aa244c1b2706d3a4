package diagnose

import (
	"strings"
	"testing"
)

func TestClaimRules(t *testing.T) {
	formatUnscheduledPod := func(message string) string {
		pod := formatPod("p", "phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: "+message+"}]")
		return strings.NewReplacer(
			"spec: {", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], ", "labels: {", "labels: {regatta.run/output-claim: a, ",
		).Replace(pod)
	}
	job := formatJob("", "", "")
	claim := formatObject("v1", "PersistentVolumeClaim", "c",
		"ownerReferences: [{apiVersion: v1, kind: Experiment, name: e, uid: e, controller: true}]",
		"spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 20Gi}}}, status: {phase: Pending}")
	runCases(t, map[string]testCase{
		"no volume matches": newCase("ClaimPending", "20Gi with the access modes [ReadWriteMany], and has no storage class",
			job, claim, formatUnscheduledPod("pod has unbound immediate PersistentVolumeClaims")),
		"provisioning fails": newCase("ClaimPending", "unsupported mode",
			job, claim, formatUnscheduledPod("binding"), formatEvent("c", "ProvisioningFailed", "unsupported mode")),
		"the claim waits for its pod": newCase("NoRoom", "Insufficient cpu", job, claim, formatUnscheduledPod("Insufficient cpu")),
		"the claim's node is full": newCase("SingleNodeClaim NoRoom", "ReadWriteOnce",
			job, formatUnscheduledPod("1 node(s) did not match pod affinity rules")),
	})
}
