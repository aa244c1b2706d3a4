package dbmanager

import (
	"fmt"
	"time"

	"github.com/regatta-ml/regatta/internal/metrics/parse"
	"github.com/regatta-ml/regatta/internal/metrics/proto/katibpb"
)

func encodeSamples(samples []parse.Sample) *katibpb.ObservationLog {
	log := &katibpb.ObservationLog{}
	for _, sample := range samples {
		log.MetricLogs = append(log.MetricLogs, &katibpb.MetricLog{
			TimeStamp: sample.Time.UTC().Format(time.RFC3339Nano),
			Metric:    &katibpb.Metric{Name: sample.Name, Value: sample.Value},
		})
	}
	return log
}

// decodeSamples gives the current time to each row whose timestamp does not fit in the Unix nanoseconds that curves store.
// Katib's collectors send the year 1 for a row that has no timestamp.
func decodeSamples(log *katibpb.ObservationLog) ([]parse.Sample, error) {
	var samples []parse.Sample
	now := time.Now()
	for _, row := range log.GetMetricLogs() {
		timestamp, err := parseTimestamp("time_stamp", row.GetTimeStamp())
		if err != nil {
			return nil, err
		}
		if !time.Unix(0, timestamp.UnixNano()).Equal(timestamp) {
			timestamp = now
		}
		samples = append(samples, parse.Sample{Time: timestamp, Name: row.GetMetric().GetName(), Value: row.GetMetric().GetValue()})
	}
	return samples, nil
}

// parseTimestamp returns the zero time for an empty value.
func parseTimestamp(fieldName, value string) (timestamp time.Time, err error) {
	if value == "" {
		return timestamp, nil
	}
	if err := timestamp.UnmarshalText([]byte(value)); err != nil {
		return timestamp, fmt.Errorf("%s %.50q is not an RFC 3339 timestamp; use the format 2006-01-02T15:04:05Z", fieldName, value)
	}
	return timestamp, nil
}
