package controlplane

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/deploy"
)

const annotationDigest = "regatta.run/digest"

// Install creates or updates some CRDs, and returns once their kinds can be used.
func (c *ControlPlane) Install(ctx context.Context, crds []deploy.CRD) error {
	client, err := crdclient.NewForConfig(withProtobuf(c.Config))
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, crd := range crds {
		group.Go(func() error {
			err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.install(ctx, client.CustomResourceDefinitions(), crd) })
			if err != nil {
				return fmt.Errorf("installing %s: %w", crd.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	defer c.rediscover()
	return poll(ctx, func() bool { return c.discovers(crds) })
}

// Installed reports whether some version of a CRD is stored.
func (c *ControlPlane) Installed(ctx context.Context, crd deploy.CRD) bool {
	const onlyMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	return c.Client.Discovery().RESTClient().Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd.Name).
		SetHeader("Accept", onlyMetadata).Do(ctx).Error() == nil
}

func (c *ControlPlane) install(ctx context.Context, client crdclient.CustomResourceDefinitionInterface, source deploy.CRD) error {
	digest := fmt.Sprintf("%x", sha256.Sum256(source.Manifest))
	var isUpdated bool
	stored, err := client.Get(ctx, source.Name, metav1.GetOptions{})
	if missing := apierrors.IsNotFound(err); missing || err == nil && stored.Annotations[annotationDigest] != digest {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(source.Manifest, crd); err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, annotationDigest, digest)
		markVersions(crd, digest)
		if crd.ResourceVersion = stored.ResourceVersion; missing {
			stored, err = client.Create(ctx, crd, metav1.CreateOptions{})
		} else {
			stored, err = client.Update(ctx, crd, metav1.UpdateOptions{})
			isUpdated = true
		}
	}
	if err != nil {
		return err
	}
	if err := establish(ctx, client, stored); err != nil || !isUpdated {
		return err
	}
	return poll(ctx, func() bool { return c.servesDigest(ctx, stored, digest) })
}

// markVersions puts a CRD's digest in the description of its first printer column, where servesDigest can read it.
func markVersions(crd *apiextensionsv1.CustomResourceDefinition, digest string) {
	for i := range crd.Spec.Versions {
		version := &crd.Spec.Versions[i]
		if len(version.AdditionalPrinterColumns) == 0 { // This column is the server's default.
			version.AdditionalPrinterColumns = []apiextensionsv1.CustomResourceColumnDefinition{
				{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
			}
		}
		version.AdditionalPrinterColumns[0].Description = digest
	}
}

// servesDigest reports whether requests are handled with an updated CRD. Until then, the server would prune the fields
// that the update added. It switches the schema and the printer columns together, and only the columns are visible.
func (c *ControlPlane) servesDigest(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, digest string) bool {
	const asTable = "application/json;as=Table;g=meta.k8s.io;v=v1"
	request := c.Client.Discovery().RESTClient().Get().AbsPath("/apis", crd.Spec.Group, crd.Spec.Versions[0].Name, crd.Spec.Names.Plural)
	table, err := request.Param("limit", "1").SetHeader("Accept", asTable).DoRaw(ctx)
	return err == nil && bytes.Contains(table, []byte(digest))
}

// establish does the API server's last step for it. The server takes that step only upon a change, so it misses a CRD that the last
// cluster was killed over. And for the sake of other API servers, it slows the creates that follow, unless the condition is backdated.
func establish(ctx context.Context, client crdclient.CustomResourceDefinitionInterface, crd *apiextensionsv1.CustomResourceDefinition) error {
	err := poll(ctx, func() bool {
		if apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) {
			return true
		}
		if fresh, err := client.Get(ctx, crd.Name, metav1.GetOptions{}); err == nil {
			crd = fresh
		}
		return false
	})
	apihelpers.SetCRDCondition(crd, apiextensionsv1.CustomResourceDefinitionCondition{
		Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue, Reason: "InitialNamesAccepted",
	})
	if established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established); err == nil && time.Since(established.LastTransitionTime.Time) < 5*time.Second {
		established.LastTransitionTime.Time = established.LastTransitionTime.Add(-time.Minute)
		_, err = client.UpdateStatus(ctx, crd, metav1.UpdateOptions{})
	}
	return err
}

func (c *ControlPlane) discovers(crds []deploy.CRD) bool {
	_, lists, _ := c.Client.Discovery().ServerGroupsAndResources()
	served := map[string]bool{}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			served[resource.Name+"."+path.Dir(list.GroupVersion)] = true
		}
	}
	return !slices.ContainsFunc(crds, func(crd deploy.CRD) bool { return !served[crd.Name] })
}
