package main

import "testing"

func TestClusterDomain(t *testing.T) {
	for resolver, want := range map[string]string{
		"nameserver 10.0.0.10\nsearch kubeflow.svc.corp.test svc.corp.test corp.test\n": "corp.test",
		"search svc.svc.corp.test. svc.corp.test. corp.test.":                           "corp.test",
		"search home.test svc.office.test":                                              "default",
		"# search a.svc.b svc.b":                                                        "default",
		"":                                                                              "default",
	} {
		if got := clusterDomain(resolver, "default"); got != want {
			t.Errorf("%q gave %s; want %s", resolver, got, want)
		}
	}
}
