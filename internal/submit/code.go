package submit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/workload"
)

const codeSecretType corev1.SecretType = "regatta.run/code"

// listCodeSecrets returns the names of the Secrets that hold the code of a typed object.
func listCodeSecrets(object client.Object) []string {
	if runner, canRunCode := workload.Adapt(object).(workload.CodeRunner); canRunCode && runner.GetCodeArchive() != nil {
		return runner.GetCodeArchive().Secrets
	}
	return nil
}

func findCodePart(parts []codearchive.Part, secretName string) (data []byte, isFound bool) {
	index := slices.IndexFunc(parts, func(part codearchive.Part) bool { return part.SecretName == secretName })
	if index < 0 {
		return nil, false
	}
	return parts[index].Data, true
}

func listCodeParts(in *workload.Input) []codearchive.Part {
	if in.Archive == nil {
		return nil
	}
	return in.Archive.Split()
}

// checkCode rejects a workload whose code this user cannot store, or whose manifest names Secrets that do not exist.
func (s *Submitter) checkCode(ctx context.Context, planned submission) error {
	namespace, parts := planned.Object.GetNamespace(), listCodeParts(planned.Input)
	needsUpload := false
	for _, name := range listCodeSecrets(planned.getResult()) {
		if _, isSent := findCodePart(parts, name); isSent {
			needsUpload = true
			continue
		}
		secret := &metav1.PartialObjectMetadata{APIVersion: "v1", Kind: "Secret"}
		switch err := s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret); {
		case apierrors.IsNotFound(err) && planned.Archive != nil:
			return planned.Rejectf("", "the Secret %s, which holds the code of %s, is missing; --replace starts over", name, planned.GetTitle())
		case apierrors.IsNotFound(err) && !hasInput(planned.Siblings, "secret/"+name):
			return planned.Rejectf("", "there is no Secret %s in %s, which should hold the code of %s; --code DIR sends the code again",
				name, namespace, planned.GetTitle())
		case client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err):
			return err
		}
	}
	if !needsUpload {
		return nil
	}
	probe := newCodeSecret(namespace, wellknown.CodeSecretPrefix+rand.String(8), nil)
	err := s.Create(ctx, probe, client.DryRunAll)
	if apierrors.IsForbidden(err) {
		return planned.Rejectf("", "--code stores the code in Secrets, and %v; ask for that permission, or build the code into the image", err)
	}
	return client.IgnoreNotFound(err) // The namespace may not exist yet.
}

// checkCodeIsKept rejects a workload whose archive the server has pruned from accepted, the result of a dry run.
// It would run the image's code.
func checkCodeIsKept(in *workload.Input, accepted *unstructured.Unstructured) error {
	typed, err := workload.DecodeObject(in.Scheme, accepted)
	if err == nil && len(listCodeSecrets(typed)) < len(listCodeSecrets(in.Decode())) {
		return in.Rejectf("", "the operator on this cluster is too old for --code; upgrade it with regatta install")
	}
	return err
}

func newCodeSecret(namespace, name string, data []byte) *corev1.Secret {
	return &corev1.Secret{
		Namespace: namespace, Name: name, Type: codeSecretType, Immutable: new(true), Data: map[string][]byte{v1.CodeArchiveKey: data},
	}
}

// storeCode makes a stored workload an owner of its code's Secrets, and creates those that in has sent. No Secret is created
// without an owner, so an interruption leaks none, and the garbage collector deletes each with its last owner.
func (s *Submitter) storeCode(ctx context.Context, in *workload.Input, owner client.Object) error {
	parts := listCodeParts(in)
	reference := metav1.OwnerReference{Name: owner.GetName(), UID: owner.GetUID()}
	reference.APIVersion, reference.Kind = workload.GetKind(owner).ToAPIVersionAndKind()
	_, err := workload.MapConcurrently(listCodeSecrets(owner), func(name string) (struct{}, error) {
		data, isSent := findCodePart(parts, name)
		secret := newCodeSecret(owner.GetNamespace(), name, data)
		var err error
		if isSent {
			err = s.ensureCodeSecret(ctx, secret, reference)
		} else if strings.HasPrefix(name, wellknown.CodeSecretPrefix) { // A Secret of the user's own must outlive the workload.
			err = s.addOwner(ctx, secret, reference)
			// Pods can mount a Secret that this user cannot patch, and a finished workload needs none.
			if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) && workload.GetStatus(owner).IsDone {
				err = nil
			}
		}
		if err != nil {
			return struct{}{}, fmt.Errorf("storing its code in the Secret %s: %w; the same command tries again", name, err)
		}
		return struct{}{}, nil
	})
	return err
}

func (s *Submitter) ensureCodeSecret(ctx context.Context, secret *corev1.Secret, owner metav1.OwnerReference) error {
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		created := secret.DeepCopy()
		created.OwnerReferences = []metav1.OwnerReference{owner}
		if err := s.Create(ctx, created); !apierrors.IsAlreadyExists(err) {
			return err
		}
		stored := &corev1.Secret{Namespace: secret.Namespace, Name: secret.Name}
		err := s.addOwner(ctx, stored, owner)
		if apierrors.IsNotFound(err) && attempt < maxAttempts { // The garbage collector has just deleted it with its last owner.
			continue
		}
		if err == nil && !bytes.Equal(stored.Data[v1.CodeArchiveKey], secret.Data[v1.CodeArchiveKey]) {
			return fmt.Errorf("it exists with other content; delete it with kubectl -n %s delete secret %s", secret.Namespace, secret.Name)
		}
		return err
	}
}

// addOwner uses a strategic merge, which keeps the other owners and writes nothing if owner is among them.
func (s *Submitter) addOwner(ctx context.Context, secret *corev1.Secret, owner metav1.OwnerReference) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"ownerReferences": []metav1.OwnerReference{owner}}})
	if err != nil {
		return err
	}
	return s.Patch(ctx, secret, client.RawPatch(types.StrategicMergePatchType, patch))
}
