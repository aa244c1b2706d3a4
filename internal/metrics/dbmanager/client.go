package dbmanager

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/proto/katibpb"
)

const maxReplyBytes = 64 << 20

// Client calls the DB manager of Katib or Regatta.
type Client struct{ *grpc.ClientConn }

// NewClient returns a client that connects to address on its first call.
func NewClient(address string) (*Client, error) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	return &Client{conn}, err
}

// Report appends samples to a trial's metrics.
func (c *Client) Report(ctx context.Context, trialName string, samples ...parse.Sample) error {
	request := &katibpb.ReportObservationLogRequest{TrialName: trialName, ObservationLog: encodeSamples(samples)}
	_, err := katibpb.NewDBManagerClient(c).ReportObservationLog(ctx, request)
	return err
}

// GetSamples returns a trial's metrics, oldest first.
func (c *Client) GetSamples(ctx context.Context, trialName string) ([]parse.Sample, error) {
	reply, err := katibpb.NewDBManagerClient(c).GetObservationLog(ctx, &katibpb.GetObservationLogRequest{TrialName: trialName})
	if err != nil {
		return nil, err
	}
	return decodeSamples(reply.GetObservationLog())
}
