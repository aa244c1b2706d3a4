package addon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"

	v1 "github.com/regatta-ml/regatta/api/cache/v1"
)

const fetchTimeout, maxChartBytes = time.Minute, 20 << 20

// getChartLocations returns the locations to try for a section's chart. The projects publish versions with and without a leading v.
func (c *component) getChartLocations(section *v1.Section) []string {
	version := strings.TrimPrefix(v1.Tag(section.Image), "v")
	publishedChart := "oci://registry.k8s.io/" + c.name + "/charts/" + c.name
	location := strings.ReplaceAll(cmp.Or(section.Chart, publishedChart), v1.VersionPlaceholder, version)
	if section.ChartLacksVersion() {
		return []string{location + ":" + version, location + ":v" + version}
	}
	return []string{location}
}

// fetchChart returns the chart at the first available location, or the error of the first location.
func fetchChart(ctx context.Context, transport http.RoundTripper, locations []string) (_ *chart.Chart, firstErr error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	httpClient := &http.Client{Transport: limitResponses(ctx, transport)}
	for _, location := range locations {
		if strings.HasPrefix(location, "/") {
			helmChart, err := loader.Load(location)
			return helmChart, wrapWithReason(err, v1.ReasonChartUnavailable, "the chart %s cannot be read", location)
		}
		archive, err := downloadArchive(ctx, httpClient, location)
		if err == nil {
			helmChart, err := loader.LoadArchive(bytes.NewReader(archive))
			return helmChart, wrapWithReason(err, v1.ReasonChartInvalid, "%s is not a chart archive", location)
		}
		firstErr = cmp.Or(firstErr, wrapWithReason(err, v1.ReasonChartUnavailable, "the chart %s cannot be fetched", location))
	}
	return nil, firstErr
}

func downloadArchive(ctx context.Context, httpClient *http.Client, location string) ([]byte, error) {
	if registry.IsOCI(location) {
		registryClient, err := registry.NewClient(registry.ClientOptHTTPClient(httpClient))
		if err != nil {
			return nil, err
		}
		result, err := registryClient.Pull(location)
		if err != nil {
			return nil, err
		}
		return result.Chart.Data, nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// limitResponses applies ctx and maxChartBytes to each response, because Helm's client accepts neither a context nor a size limit.
func limitResponses(ctx context.Context, next http.RoundTripper) roundTripperFunc {
	return func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		if response.ContentLength > maxChartBytes {
			return nil, errors.Join(fmt.Errorf("the response is larger than %d MiB", maxChartBytes>>20), response.Body.Close())
		}
		response.Body = http.MaxBytesReader(nil, response.Body, maxChartBytes)
		return response, nil
	}
}
