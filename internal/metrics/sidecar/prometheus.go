package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	// scrapeInterval limits the load on a trial whose server shares a lock with its training loop, as Python's does.
	scrapeInterval   = 500 * time.Millisecond
	scrapeTimeout    = 5 * time.Second
	maxResponseBytes = 16 << 20
)

// prometheusSource prints each change in the series that a trial serves in Prometheus' text format.
type prometheusSource struct {
	url            string
	selectors      []string // Each is a metric name, with optional labels.
	lastScrapeTime time.Time
	lastValues     map[string]string // The key is a selector.
	notes          noteSet
}

// metricFamilies is a parsed response, by metric name.
type metricFamilies = map[string]*dto.MetricFamily

// poll implements source. A failed scrape is not an error, since the trial's server may not have started or may have exited.
func (s *prometheusSource) poll(out io.Writer, isLast bool) error {
	if time.Since(s.lastScrapeTime) < scrapeInterval && !isLast {
		return nil
	}
	s.lastScrapeTime = time.Now()
	families, err := s.scrape()
	if err == nil {
		for _, selector := range s.selectors {
			s.printIfChanged(out, selector, selectSeries(families, selector))
		}
	} else if _, isMalformed := errors.AsType[expfmt.ParseError](err); isMalformed {
		s.notes.printOnce(out, s.url+" is not in Prometheus' text format")
	}
	return nil
}

func (s *prometheusSource) printIfChanged(out io.Writer, selector string, series []*dto.Metric) {
	if len(series) > 1 {
		s.notes.printOnce(out, selector+` has several series; name one with its labels, like NAME{split="test"}`)
	}
	if len(series) != 1 {
		return
	}
	// A series has one type, and the getters of the other types return 0.
	number := series[0].GetGauge().GetValue() + series[0].GetCounter().GetValue() + series[0].GetUntyped().GetValue()
	switch value := strconv.FormatFloat(number, 'g', -1, 64); {
	case value == "0" && s.lastValues[selector] == "": // The initial value of a gauge would rank as the best loss.
		s.notes.printOnce(out, selector+" is still 0, as a gauge is before it is set")
	case value != s.lastValues[selector]:
		s.lastValues[selector] = value
		fmt.Fprintf(out, "%s=%s\n", selector, value)
	}
}

func (s *prometheusSource) scrape() (metricFamilies, error) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // An idle connection would block the other clients of a single-threaded server.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return parseExposition(io.LimitReader(response.Body, maxResponseBytes))
}

func parseExposition(text io.Reader) (metricFamilies, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(text)
}

// selectSeries returns the series that have a selector's name and all of its labels.
func selectSeries(families metricFamilies, selector string) (series []*dto.Metric) {
	parsedSelector, _ := parseExposition(strings.NewReader(selector + " 0\n")) // An invalid selector matches nothing.
	for name, family := range parsedSelector {
		series = slices.Clone(families[name].GetMetric())
		for _, label := range family.Metric[0].Label {
			series = slices.DeleteFunc(series, func(metric *dto.Metric) bool { return !hasLabel(metric, label) })
		}
	}
	return series
}

func hasLabel(metric *dto.Metric, label *dto.LabelPair) bool {
	return slices.ContainsFunc(metric.Label, func(other *dto.LabelPair) bool {
		return other.GetName() == label.GetName() && other.GetValue() == label.GetValue()
	})
}
