package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/dashboard"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newDashboard(c *cluster) dashboard.Server {
	label := "This machine"
	if a.isRemote() {
		config, _ := a.loadKubeconfig().RawConfig() // Connecting has read it without an error.
		label = cmp.Or(a.context, config.CurrentContext) + " / " + c.Namespace
	}
	return dashboard.Server{Cluster: &c.Cluster, Label: label, Now: time.Now}
}

func (a *app) newUICommand() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live dashboard of Experiments and jobs",
		Long: `UI serves a dashboard to this machine alone, until it is interrupted, and prints its address. The address
holds a token that is new at each launch. The dashboard only reads, with your own permissions.`,
		Example: `  regatta ui
  regatta ui --context prod -n team-a
  regatta ui --port 8080        # for ssh -L 8080:127.0.0.1:8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				return workload.UsageErrorf("%w; choose another --port, or leave it out", err)
			}
			defer listener.Close()
			return a.withCluster(cmd.Context(), true, func(ctx context.Context, c *cluster) error {
				token := rand.Text()
				server := &http.Server{Handler: a.newDashboard(c).NewHandler(token), ReadHeaderTimeout: 10 * time.Second}
				defer context.AfterFunc(ctx, func() { server.Close() })()
				a.console.Printf("The dashboard is at this address, until Ctrl-C:")
				fmt.Fprintf(a.Out, "http://%s/?token=%s\n", listener.Addr(), token)
				return server.Serve(listener)
			})
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on this port of 127.0.0.1 (default any that is free)")
	return cmd
}

func (a *app) newReportCommand() *cobra.Command {
	var file string
	var noLogs bool
	cmd := a.newObjectCommand(&cobra.Command{
		Use:   "report [NAME]",
		Short: "Write the dashboard's views of an Experiment or a job as one HTML file",
		Long: "Report writes a file that opens in any browser, with no network. " +
			"It holds the end of each log, so look at it before you pass it on.",
		Example: `  regatta report tune -o tune.html
  regatta report tune --no-logs`,
	}, workload.ListKinds(workload.RoleWorkload), func(ctx context.Context, c *cluster, object client.Object) error {
		var page bytes.Buffer // With a buffer, a failure leaves an earlier report intact.
		if err := a.newDashboard(c).WriteReport(ctx, &page, object, !noLogs); err != nil {
			return err
		}
		if file == "-" {
			_, err := page.WriteTo(a.Out)
			return err
		}
		file := cmp.Or(file, object.GetName()+".html")
		if err := os.WriteFile(file, page.Bytes(), 0o666); err != nil {
			return err
		}
		a.console.Printf("Wrote %s.", file)
		return nil
	})
	cmd.Flags().StringVarP(&file, "output", "o", "", "write this `file`, or - for standard output (default NAME.html)")
	cmd.Flags().BoolVar(&noLogs, "no-logs", false, "leave out the logs")
	return cmd
}
