package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/local/controlplane"
)

// planeAccess is what a bare control plane prints when it is ready.
type planeAccess struct {
	Host, Token string
	Authority   []byte
}

// servePlane is the command bare-plane. It serves the CRDs that its arguments name until its input closes.
func servePlane() {
	ctx := context.Background()
	cert, key, err := certutil.GenerateSelfSignedCertKey("plane", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	check(err)
	check(os.WriteFile("identity.pem", append(cert, key...), 0o600))
	plane, err := controlplane.Start(ctx, controlplane.Options{DataDir: "etcd", IdentityFile: "identity.pem", NodeName: "node-1", Fatal: check})
	check(err)
	var crds []deploy.CRD
	for _, name := range os.Args[1:] {
		if words := strings.Split(name, "/"); len(words) > 1 {
			crds = append(crds, foreignCRD(words[0], words[1], words[2]))
		} else {
			crds = append(crds, slices.DeleteFunc(deploy.CRDs(), func(crd deploy.CRD) bool { return !strings.HasPrefix(crd.Name, strings.ToLower(name)+"s.") })...)
		}
	}
	check(plane.Install(ctx, crds))
	check(plane.StartControllers(ctx))
	check(json.NewEncoder(os.Stdout).Encode(planeAccess{plane.Config.Host, plane.Config.BearerToken, plane.Config.CAData}))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// foreignCRD stands in for another project's. It takes any fields.
func foreignCRD(group, version, kind string) deploy.CRD {
	plural := strings.ToLower(kind) + "s"
	return deploy.CRD{Name: plural + "." + group, Manifest: fmt.Appendf(nil, `
metadata: {name: %[1]s.%[2]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[4]s},
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`,
		plural, group, version, kind)}
}

// startPlane returns a new control plane, and what stops it.
func startPlane(kinds ...string) (*rest.Config, func()) {
	dir, err := os.MkdirTemp("", "regatta-plane")
	check(err)
	var logged output
	cmd := exec.CommandContext(context.Background(), "bare-plane", kinds...)
	cmd.Dir, cmd.Stderr = dir, &logged
	input, err := cmd.StdinPipe()
	check(err)
	ready, err := cmd.StdoutPipe()
	check(err)
	check(cmd.Start())
	var access planeAccess
	if err := json.NewDecoder(ready).Decode(&access); err != nil {
		panic(logged.String())
	}
	config := &rest.Config{Host: access.Host, BearerToken: access.Token, QPS: -1, WarningHandler: rest.NoWarnings{}}
	config.CAData = access.Authority
	return config, func() { check(cmp.Or(input.Close(), cmd.Wait(), os.RemoveAll(dir))) }
}
