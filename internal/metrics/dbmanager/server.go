// Package dbmanager implements the gRPC API of Katib's DB manager, which Katib's SDK and custom collectors use to
// report and read metrics.
package dbmanager

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/proto/katibpb"
)

// Store holds trials' metrics. The protocol has no credentials and no namespaces, so a Store authorizes by the caller's address.
type Store interface {
	Report(ctx context.Context, caller net.Addr, trialName string, samples []parse.Sample) error
	GetSamples(ctx context.Context, caller net.Addr, trialName string) ([]parse.Sample, error)
}

// ErrPermissionDenied marks a call that the caller is not authorized to make. Any other error of a Store is retryable.
var ErrPermissionDenied = errors.New("permission denied")

// shutdownTimeout is how long calls in flight may take to finish.
const shutdownTimeout = 5 * time.Second

// Serve handles calls until ctx is done.
func Serve(ctx context.Context, listener net.Listener, store Store) error {
	server := grpc.NewServer(grpc.UnaryInterceptor(convertErrors), grpc.MaxConcurrentStreams(16), grpc.WaitForHandlers(true))
	katibpb.RegisterDBManagerServer(server, service{store: store})
	context.AfterFunc(ctx, func() {
		time.AfterFunc(shutdownTimeout, server.Stop)
		server.GracefulStop()
	})
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// convertErrors gives a handler's error or panic a gRPC status code. An unrecovered panic would stop every Experiment.
func convertErrors(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = status.Errorf(codes.Internal, "%v", cause)
		}
	}()
	reply, err = handler(ctx, request)
	if errors.Is(err, ErrPermissionDenied) {
		return nil, status.Error(codes.PermissionDenied, err.Error())
	}
	if _, hasCode := status.FromError(err); !hasCode {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	return reply, err
}

// service implements katibpb.DBManagerServer on a Store.
type service struct {
	katibpb.UnimplementedDBManagerServer
	store Store
}

func (s service) ReportObservationLog(
	ctx context.Context, request *katibpb.ReportObservationLogRequest,
) (*katibpb.ReportObservationLogReply, error) {
	samples, err := decodeSamples(request.GetObservationLog())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	caller, _ := peer.FromContext(ctx)
	return &katibpb.ReportObservationLogReply{}, s.store.Report(ctx, caller.Addr, request.GetTrialName(), samples)
}

func (s service) GetObservationLog(
	ctx context.Context, request *katibpb.GetObservationLogRequest,
) (*katibpb.GetObservationLogReply, error) {
	start, startErr := parseTimestamp("start_time", request.GetStartTime())
	end, endErr := parseTimestamp("end_time", request.GetEndTime())
	if err := errors.Join(startErr, endErr); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	caller, _ := peer.FromContext(ctx)
	samples, err := s.store.GetSamples(ctx, caller.Addr, request.GetTrialName())
	if err != nil {
		return nil, err
	}
	samples = slices.DeleteFunc(samples, func(sample parse.Sample) bool {
		isOtherMetric := request.GetMetricName() != "" && sample.Name != request.GetMetricName()
		isAfterEnd := !end.IsZero() && sample.Time.After(end)
		return isOtherMetric || sample.Time.Before(start) || isAfterEnd
	})
	slices.SortStableFunc(samples, func(a, b parse.Sample) int { return a.Time.Compare(b.Time) })
	return &katibpb.GetObservationLogReply{ObservationLog: encodeSamples(samples)}, nil
}

func (service) DeleteObservationLog(context.Context, *katibpb.DeleteObservationLogRequest) (*katibpb.DeleteObservationLogReply, error) {
	return nil, status.Error(codes.PermissionDenied, "metrics cannot be deleted separately from their Trial; delete the Trial instead")
}
