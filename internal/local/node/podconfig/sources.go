package podconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const kindConfigMap, kindSecret = "ConfigMap", "Secret"

// missingObjectRetryDelay lets kubectl create a ConfigMap or a Secret that comes after the pod in the same file.
const missingObjectRetryDelay = 500 * time.Millisecond

// objectKey identifies a ConfigMap or a Secret in the pod's namespace.
type objectKey struct{ kind, name string }

// getObjectData returns the entries of a ConfigMap or a Secret. An object that exists is read only once.
func (p *Pod) getObjectData(ctx context.Context, key objectKey, isOptional *bool) (map[string]string, error) {
	if data, found := p.objectData[key]; found {
		return data, nil
	}
	text, binary, err := p.fetchObject(ctx, key)
	if apierrors.IsNotFound(err) {
		if ptr.Deref(isOptional, false) {
			return map[string]string{}, nil
		}
		time.Sleep(missingObjectRetryDelay)
		text, binary, err = p.fetchObject(ctx, key)
	}
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the %s %s does not exist in the namespace %s; add it to the manifest", key.kind, key.name, p.Namespace)
	} else if err != nil {
		return nil, err
	}
	data := map[string]string{}
	maps.Copy(data, text)
	for name, value := range binary {
		data[name] = string(value)
	}
	if p.objectData == nil {
		p.objectData = map[objectKey]map[string]string{}
	}
	p.objectData[key] = data
	return data, nil
}

func (p *Pod) fetchObject(ctx context.Context, key objectKey) (text map[string]string, binary map[string][]byte, err error) {
	if key.kind == kindSecret {
		secret, err := p.Client.Secrets(p.Namespace).Get(ctx, key.name, metav1.GetOptions{})
		return nil, secret.Data, err
	}
	configMap, err := p.Client.ConfigMaps(p.Namespace).Get(ctx, key.name, metav1.GetOptions{})
	return configMap.Data, configMap.BinaryData, err
}

// getValue returns the value that source refers to. found is false for an optional key that does not exist.
func (p *Pod) getValue(ctx context.Context, c *corev1.Container, source *corev1.EnvVarSource) (value string, found bool, err error) {
	getEntry := func(object objectKey, key string, isOptional *bool) (string, bool, error) {
		data, err := p.getObjectData(ctx, object, isOptional)
		value, found := data[key]
		if err == nil && !found && !ptr.Deref(isOptional, false) {
			err = fmt.Errorf("the key %q does not exist in the %s %s", key, object.kind, object.name)
		}
		return value, found, err
	}
	switch configMap, secret := source.ConfigMapKeyRef, source.SecretKeyRef; {
	case source.FieldRef != nil:
		value, err = p.getField(source.FieldRef.FieldPath)
		return value, true, err
	case source.ResourceFieldRef != nil:
		return p.getResource(c, source.ResourceFieldRef), true, nil
	case configMap != nil:
		return getEntry(objectKey{kindConfigMap, configMap.Name}, configMap.Key, configMap.Optional)
	case secret != nil:
		return getEntry(objectKey{kindSecret, secret.Name}, secret.Key, secret.Optional)
	}
	return "", false, errors.New("valueFrom supports only fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef locally")
}

// getResource returns a container's request or limit. As on a cluster, a missing limit is the node's capacity.
func (p *Pod) getResource(c *corev1.Container, ref *corev1.ResourceFieldSelector) string {
	resources := c.Resources
	for _, other := range GetContainers(p.Pod) {
		if other.Name == ref.ContainerName {
			resources = other.Resources
		}
	}
	section, name, _ := strings.Cut(ref.Resource, ".")
	amount := resources.Requests[corev1.ResourceName(name)]
	if section == "limits" {
		amount = resources.Limits[corev1.ResourceName(name)]
		if amount.IsZero() {
			amount = p.Capacity[corev1.ResourceName(name)]
		}
	}
	milliDivisor := cmp.Or(ref.Divisor.MilliValue(), 1000)
	return strconv.FormatFloat(math.Ceil(float64(amount.MilliValue())/float64(milliDivisor)), 'f', 0, 64)
}

var mapFieldPath = regexp.MustCompile(`^metadata\.(labels|annotations)(?:\['(.*)'\])?$`)

// getField returns a field of the pod, as the downward API does.
func (p *Pod) getField(path string) (string, error) {
	if match := mapFieldPath.FindStringSubmatch(path); match != nil {
		entries := map[string]map[string]string{"labels": p.Labels, "annotations": p.Annotations}[match[1]]
		if key := match[2]; key != "" {
			return entries[key], nil
		}
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			lines = append(lines, fmt.Sprintf("%s=%q", key, entries[key]))
		}
		return strings.Join(lines, "\n"), nil
	}
	switch path {
	case "metadata.name":
		return p.Name, nil
	case "metadata.namespace":
		return p.Namespace, nil
	case "metadata.uid":
		return string(p.UID), nil
	case "spec.nodeName":
		return p.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return p.Spec.ServiceAccountName, nil
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		return NodeIP, nil
	}
	return "", fmt.Errorf("the fieldPath %s is not supported locally", path)
}
