// Regatta-addons runs the controller of KueueOperator objects. It is the only program that links Helm.
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no root certificates.
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
	"github.com/regatta-ml/regatta/internal/controller/addon"
	"github.com/regatta-ml/regatta/internal/kube/managerconfig"
)

func main() {
	log.SetLogger(klog.Background())
	if err := run(signals.SetupSignalHandler(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	flags := managerconfig.NewFlags(v1.Program)
	cluster, err := flags.ParseClusterConfig(args)
	if err != nil {
		return err
	}
	return addon.Run(ctx, cluster, http.DefaultTransport, flags.NewManagerOptions(v1.Program, v1.Namespace))
}
