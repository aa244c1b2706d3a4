package dbmanager

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/proto/katibpb"
)

func FuzzSamplesRoundTrip(f *testing.F) {
	f.Add([]byte(decodeHex(f, sdkReportRequest)), "loss", "0.5", int64(1e18))
	f.Add([]byte{}, "\xff", "\xfe", int64(0))
	f.Fuzz(func(t *testing.T, encodedRequest []byte, name, value string, unixNano int64) {
		var request katibpb.ReportObservationLogRequest
		_ = proto.Unmarshal(encodedRequest, &request) // Malformed input only gives fewer samples.
		expected, _ := decodeSamples(request.GetObservationLog())
		expected = append(expected, parse.Sample{Time: time.Unix(0, unixNano), Name: name, Value: value})

		var log katibpb.ObservationLog
		if err := proto.Unmarshal([]byte(marshalMessage(t, encodeSamples(expected))), &log); err != nil {
			t.Fatal(err)
		}
		actual, err := decodeSamples(&log)
		isEqual := func(a, b parse.Sample) bool { return a.Name == b.Name && a.Value == b.Value && a.Time.Equal(b.Time) }
		if err != nil || !slices.EqualFunc(actual, expected, isEqual) {
			t.Errorf("got %v, %v; expected %v", actual, err, expected)
		}
	})
}

func TestRowWithoutTimestampGetsCurrentTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, timestamp := range []string{"", "0001-01-01T00:00:00Z"} {
			samples, err := decodeSamples(&katibpb.ObservationLog{MetricLogs: []*katibpb.MetricLog{{TimeStamp: timestamp}}})
			if err != nil || len(samples) != 1 || !samples[0].Time.Equal(time.Now()) {
				t.Errorf("timestamp %q gave %v, %v; expected one sample at %v", timestamp, samples, err, time.Now())
			}
		}
	})
}
