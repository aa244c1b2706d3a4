package podconfig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

var (
	variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	dbManagerAddress  = regexp.MustCompile(
		fmt.Sprintf(`%s\.%s(\.svc[\w.]*)?:%d`, wellknown.DBManagerService, wellknown.DefaultNamespace, wellknown.DBManagerPort))
)

// GetEnv returns the environment that a container's spec gives it. paths, which may be nil, rewrites the mount paths in
// literal values and in those from a ConfigMap.
func (p *Pod) GetEnv(ctx context.Context, c *corev1.Container, paths *PathMapper) (map[string]string, error) {
	env := map[string]string{}
	for _, source := range c.EnvFrom {
		var data map[string]string
		var err error
		if ref := source.ConfigMapRef; ref != nil {
			data, err = p.getObjectData(ctx, objectKey{kindConfigMap, ref.Name}, ref.Optional)
		} else if ref := source.SecretRef; ref != nil {
			data, err = p.getObjectData(ctx, objectKey{kindSecret, ref.Name}, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for name, value := range data {
			if source.SecretRef == nil {
				value = paths.Rewrite(value)
			}
			env[source.Prefix+name] = value
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			value, err := p.ExpandPorts(ctx, variable.Value)
			if err != nil {
				return nil, err
			}
			env[variable.Name] = expandVariables(paths.replacePaths(value, shell.EscapeDollars), env)
			continue
		}
		value, found, err := p.getValue(ctx, c, variable.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("env %s: %w", variable.Name, err)
		}
		if variable.ValueFrom.ConfigMapKeyRef != nil {
			value = paths.Rewrite(value)
		}
		if found {
			env[variable.Name] = value
		}
	}
	return env, nil
}

// ExpandCommand returns argv with each $(VAR) expanded, and with the address of Katib's DB manager replaced by MetricsAddress.
func (p *Pod) ExpandCommand(argv []string, env map[string]string) []string {
	expanded := make([]string, len(argv))
	for i, argument := range argv {
		expanded[i] = dbManagerAddress.ReplaceAllLiteralString(expandVariables(argument, env), p.MetricsAddress)
	}
	return expanded
}

// RedirectMetrics replaces the address of Katib's DB manager by MetricsAddress in the values of env.
func (p *Pod) RedirectMetrics(env map[string]string) {
	for name, value := range env {
		env[name] = dbManagerAddress.ReplaceAllLiteralString(value, p.MetricsAddress)
	}
}

// expandVariables follows Kubernetes' rules: $(NAME) is replaced if env has it, and $$ is a literal dollar sign.
func expandVariables(text string, env map[string]string) string {
	return variableReference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, found := env[match[2:len(match)-1]]; found {
			return value
		}
		return match
	})
}

// FormatEnv returns env in the form of exec.Cmd.Env, with capacity for one more variable.
func FormatEnv(env map[string]string) []string {
	list := make([]string, 0, len(env)+1)
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}

// LookPath finds a program as a shell with the PATH searchPath and the working directory dir would.
func LookPath(name, searchPath, dir string) (string, error) {
	if strings.Contains(name, "/") {
		program, err := exec.LookPath(ResolvePath(dir, name))
		if errors.Is(err, os.ErrNotExist) {
			return "", fmt.Errorf("the command %q does not exist on this machine; %s", name, ImageHint)
		}
		return program, err
	}
	for _, entry := range filepath.SplitList(searchPath) {
		if program, err := exec.LookPath(ResolvePath(dir, filepath.Join(entry, name))); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("the command %q was not found in PATH; %s", name, ImageHint)
}

// ResolvePath returns path if it is absolute, and otherwise joins it to dir.
func ResolvePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
