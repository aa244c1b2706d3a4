package tunespec

import (
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	variableNamePattern = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	localPathPattern    = regexp.MustCompile(`^(?:/|\.\.?(?:/|$))`)
)

// Volume is the value of one --volume. It has a claim, a local path, or both.
type Volume struct {
	ClaimName string
	// LocalPath replaces the claim on this machine.
	LocalPath  string
	MountPath  string
	IsReadOnly bool
}

// ParseVolume parses SOURCE:PATH[:ro|:rw], where SOURCE is CLAIM, ./DIRECTORY or CLAIM=./DIRECTORY.
func ParseVolume(text string) (volume Volume, err error) {
	source, target, hasTarget := strings.Cut(text, ":")
	target, mode, hasMode := strings.Cut(target, ":")
	if !hasTarget {
		return volume, errors.New("write CLAIM:PATH or CLAIM:PATH:ro, such as datasets:/data:ro")
	}
	if hasMode && mode != "ro" && mode != "rw" {
		return volume, fmt.Errorf("the mode %q is unknown; write :ro, :rw or none", mode)
	}
	volume.IsReadOnly = mode == "ro"
	volume.MountPath, err = parseMountPath(target)
	if err != nil {
		return volume, err
	}
	if localPathPattern.MatchString(source) {
		volume.LocalPath = path.Clean(source)
		return volume, nil
	}
	claimName, localPath, hasLocalPath := strings.Cut(source, "=")
	switch {
	case len(validation.IsDNS1123Subdomain(claimName)) > 0:
		return volume, fmt.Errorf("%q is not the name of a claim; start a directory of this machine with ./ or /", claimName)
	case hasLocalPath && localPath == "":
		return volume, fmt.Errorf("the directory after %s= is empty; give one, or remove the =", claimName)
	case hasLocalPath:
		volume.LocalPath = path.Clean(localPath)
	}
	volume.ClaimName = claimName
	return volume, nil
}

func parseMountPath(text string) (string, error) {
	if !path.IsAbs(text) || path.Clean(text) == "/" || !utf8.ValidString(text) {
		return "", fmt.Errorf("%q cannot be a mount path; write an absolute path other than /, such as /data", text)
	}
	return path.Clean(text), nil
}

// getHostPathType returns an error if LocalPath does not exist.
func (v Volume) getHostPathType() (corev1.HostPathType, error) {
	info, err := os.Stat(v.LocalPath)
	if err == nil && !info.IsDir() {
		return corev1.HostPathFile, nil
	}
	return corev1.HostPathDirectory, err
}

// Variable is the value of one --env.
type Variable struct{ Name, Value string }

// ParseVariable parses NAME=VALUE. A name alone is rejected, because the submitter's value must not be stored implicitly.
func ParseVariable(text string) (Variable, error) {
	name, value, hasValue := strings.Cut(text, "=")
	switch {
	case !variableNamePattern.MatchString(name):
		return Variable{}, fmt.Errorf("%q is not the name of a variable; write NAME=VALUE", name)
	case !hasValue:
		return Variable{}, fmt.Errorf("no value is taken from your environment, since whoever can view the job can read it; "+
			"write %s=VALUE, or for a credential --secret %[1]s=SECRET/KEY", name)
	case !utf8.ValidString(value):
		return Variable{}, fmt.Errorf("the value of %s is not UTF-8 text; put it in a Secret, and use --secret", name)
	}
	return Variable{name, value}, nil
}

// Secret is the value of one --secret. With only a Name, each of its keys becomes a variable.
type Secret struct {
	Name string
	// VariableName, if set, gets the value of Key.
	VariableName, Key string
	// MountPath, if set, is the directory in which each key is a file.
	MountPath string
}

// ParseSecret parses SECRET, VARIABLE=SECRET/KEY or SECRET:PATH.
func ParseSecret(text string) (secret Secret, err error) {
	const forms = "write SECRET for all its keys as variables, VARIABLE=SECRET/KEY for one, or SECRET:PATH for files; " +
		"the flag names a Secret, and takes no value of one"
	reference, mountPath, isMounted := strings.Cut(text, ":")
	variableName, keyPath, hasVariable := strings.Cut(reference, "=")
	secret.Name = reference
	if hasVariable {
		secret.VariableName = variableName
		secret.Name, secret.Key, _ = strings.Cut(keyPath, "/")
		isValid := variableNamePattern.MatchString(variableName) && len(validation.IsConfigMapKey(secret.Key)) == 0
		if !isValid || isMounted {
			return secret, errors.New(forms)
		}
	}
	if len(validation.IsDNS1123Subdomain(secret.Name)) > 0 {
		return secret, errors.New(forms)
	}
	if isMounted {
		secret.MountPath, err = parseMountPath(mountPath)
	}
	return secret, err
}
