package submit

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
	"github.com/regatta-ml/regatta/internal/workload"
)

// secretUse is one reference of a pod to a Secret. variableName and key are set if it selects one key.
type secretUse struct {
	name, variableName, key string
	isOptional              bool
}

// checkPodSources reports the claims and Secrets that flags name and that do not exist, for which a pod would wait indefinitely.
// An object that this user may not read is taken to exist.
func (s *Submitter) checkPodSources(ctx context.Context, in *workload.Input) error {
	templates := trialtemplate.ListPodTemplates(in.Object)
	if len(templates) == 0 {
		return nil
	}
	var template corev1.PodTemplateSpec // Flags give all of a job's pods the same one.
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(templates[0], &template); err != nil {
		return err
	}
	var errs []error
	main := template.Spec.Containers[0]
	for _, volume := range template.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			isWritten := slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name && !m.ReadOnly })
			errs = append(errs, s.checkClaim(ctx, in, claim.ClaimName, isWritten))
		} else if volume.Secret != nil {
			errs = append(errs, s.checkSecret(ctx, in, secretUse{name: volume.Secret.SecretName}))
		}
	}
	for _, source := range main.EnvFrom {
		if ref := source.SecretRef; ref != nil {
			errs = append(errs, s.checkSecret(ctx, in, secretUse{name: ref.Name, isOptional: ptr.Deref(ref.Optional, false)}))
		}
	}
	for _, variable := range main.Env {
		if ref := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{}).SecretKeyRef; ref != nil {
			errs = append(errs, s.checkSecret(ctx, in, secretUse{ref.Name, variable.Name, ref.Key, ptr.Deref(ref.Optional, false)}))
		}
	}
	return errors.Join(errs...)
}

func (s *Submitter) checkClaim(ctx context.Context, in *workload.Input, name string, isWritten bool) error {
	namespace := in.Object.GetNamespace()
	if s.IsLocal {
		directory := s.State.Path(local.VolumesDir, namespace, name)
		switch _, err := os.Stat(directory); {
		case !errors.Is(err, fs.ErrNotExist):
			return err
		case !isWritten:
			return in.Rejectf("", "--volume: the read-only claim %s has no data on this machine; write %[1]s=./DIRECTORY:PATH:ro "+
				"to use a directory here and the claim on a cluster", name)
		}
		in.Printf("note: on this machine, the claim %s is the new directory %s.", name, directory)
		return nil
	}
	err := s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &corev1.PersistentVolumeClaim{})
	switch {
	case apierrors.IsNotFound(err):
		return in.Rejectf("", "--volume: there is no PersistentVolumeClaim %s in %s; "+
			"create it, or choose one that kubectl -n %[2]s get pvc lists", name, namespace)
	case apierrors.IsForbidden(err):
		return nil
	}
	return err
}

func (s *Submitter) checkSecret(ctx context.Context, in *workload.Input, use secretUse) error {
	namespace, secret := in.Object.GetNamespace(), &corev1.Secret{}
	err := s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: use.name}, secret)
	_, hasKey := secret.Data[use.key]
	_, isInherited := os.LookupEnv(use.variableName)
	switch {
	case err == nil && use.key != "" && !hasKey:
		return in.Rejectf("", "--secret: the Secret %s has no key %s; use one of %q", use.name, use.key, slices.Sorted(maps.Keys(secret.Data)))
	case apierrors.IsForbidden(err):
		return nil
	case !apierrors.IsNotFound(err):
		return err
	case use.isOptional && use.key != "" && !isInherited:
		return in.Rejectf("", "--secret: this machine has no Secret %s, and %s is not set; export it, and the program inherits it",
			use.name, use.variableName)
	case use.isOptional:
		in.Printf("note: this machine has no Secret %s, so the program has only the variables of your environment.", use.name)
		return nil
	case s.IsLocal:
		return in.Rejectf("", "--secret: this machine has no Secret %s in %s; store it with regatta run FILE, where the file has "+
			"{apiVersion: v1, kind: Secret, metadata: {name: %[1]s, namespace: %[2]s}, stringData: {KEY: VALUE}}", use.name, namespace)
	}
	return in.Rejectf("", "--secret: there is no Secret %s in %s; "+
		"create it with kubectl -n %[2]s create secret generic %[1]s --from-literal=KEY=VALUE", use.name, namespace)
}
