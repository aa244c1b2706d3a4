// Package ehpcclient lists, creates, edits and deletes the job templates of an account in Alibaba Cloud E-HPC.
package ehpcclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	signer "github.com/alibabacloud-go/darabonba-openapi/v2/utils"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
)

const pageSize, maxPages = 50, 200

// Client calls one service of Alibaba Cloud for one account. The error of a failed call is a safehttp.Error.
type Client struct {
	provider                         provider
	serviceName, apiVersion, address string
}

// New returns the E-HPC client that the data of a provider Secret configures. If that names a role, New assumes it through STS.
func New(ctx context.Context, secretData map[string][]byte, allowlist safehttp.Allowlist) (*Client, error) {
	p, err := parseProvider(secretData["provider"])
	if err != nil {
		return nil, err
	}
	address, err := p.resolveEndpoint(p.Endpoints.value.EHPC, "ehpc."+p.Region+".aliyuncs.com", allowlist)
	if err == nil && p.AssumeRole.value.ARN != "" {
		p, err = assumeRole(ctx, p, allowlist)
	}
	if err != nil {
		return nil, err
	}
	return &Client{provider: p, serviceName: "E-HPC", apiVersion: "2018-04-12", address: address}, nil
}

// assumeRole returns p with the temporary credentials of its role.
func assumeRole(ctx context.Context, p provider, allowlist safehttp.Allowlist) (provider, error) {
	address, err := p.resolveEndpoint(p.Endpoints.value.STS, "sts.aliyuncs.com", allowlist)
	if err != nil {
		return p, err
	}
	role := p.AssumeRole.value
	params := map[string]string{
		"RoleArn": role.ARN, "RoleSessionName": cmp.Or(role.SessionName, "regatta"), "Policy": role.Policy, "ExternalId": role.ExternalID,
	}
	maps.DeleteFunc(params, func(_, value string) bool { return value == "" })
	var response struct {
		Credentials struct{ AccessKeyID, AccessKeySecret, SecurityToken string }
	}
	sts := Client{provider: p, serviceName: "STS", apiVersion: "2015-04-01", address: address}
	err = sts.call(ctx, "AssumeRole", params, &response)
	credentials := response.Credentials
	p.AccessKey, p.SecretKey, p.SecurityToken = credentials.AccessKeyID, credentials.AccessKeySecret, credentials.SecurityToken
	return p, err
}

func (c *Client) call(ctx context.Context, action string, actionParams map[string]string, response any) error {
	params := map[string]string{
		"Action": action, "Version": c.apiVersion, "Format": "json", "RegionId": c.provider.Region, "AccessKeyId": c.provider.AccessKey,
		"Timestamp": *signer.GetTimestamp(), "SignatureNonce": rand.Text(), "SignatureMethod": "HMAC-SHA1", "SignatureVersion": "1.0",
	}
	maps.Copy(params, actionParams)
	if c.provider.SecurityToken != "" {
		params["SecurityToken"] = c.provider.SecurityToken
	}
	query, signedParams := url.Values{}, map[string]*string{}
	for name, value := range params {
		query[name], signedParams[name] = []string{value}, &value
	}
	query.Set("Signature", *signer.GetRPCSignature(signedParams, new(http.MethodGet), &c.provider.SecretKey))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.address, nil)
	if err != nil {
		return safehttp.ErrNotAllowed
	}
	request.URL.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	statusCode, body, err := safehttp.Send(request, c.serviceName)
	if err != nil {
		return err
	} else if statusCode != http.StatusOK || json.Unmarshal(body, response) != nil {
		return c.parseError(action, statusCode, body)
	}
	return nil
}

var errorCodePattern = regexp.MustCompile(`^[A-Z][A-Za-z.]{1,60}$`)

// parseError quotes only those parts of a response that cannot contain credentials, even URL-encoded.
func (c *Client) parseError(action string, statusCode int, body []byte) safehttp.Error {
	var response struct{ Code, Message string }
	_ = json.Unmarshal(body, &response) // A proxy's error page has neither field.
	containsAny := func(text string, parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	p, message := c.provider, fmt.Sprintf("%s returned status %d for %s", c.serviceName, statusCode, action)
	if errorCodePattern.MatchString(response.Code) && !containsAny(response.Code, p.AccessKey, p.SecretKey) {
		message += ": " + response.Code
	}
	isParameterError := strings.HasPrefix(response.Code, "InvalidParam") || strings.HasPrefix(response.Code, "Missing")
	mayLeak := containsAny(response.Message, "%", "AccessKey", p.AccessKey, p.SecretKey, cmp.Or(p.SecurityToken, "SecurityToken"))
	if isParameterError && !mayLeak {
		message += fmt.Sprintf(": %.300s", response.Message)
	}
	isThrottled := strings.Contains(response.Code, "Throttling") || statusCode == http.StatusTooManyRequests
	// E-HPC reports its internal errors DbError, AliyunError and PartFailure as 406 and 409. A 200 here has a malformed body.
	isServerError := statusCode >= 500 || slices.Contains([]int{http.StatusOK, http.StatusNotAcceptable, http.StatusConflict}, statusCode)
	return safehttp.Error{Message: message, IsTransient: isThrottled || isServerError, IsOutcomeUnknown: isServerError && !isThrottled}
}

// list returns the templates whose names match nameFilter, or all if it is "". It fails if they change between pages, which could hide one.
func (c *Client) list(ctx context.Context, nameFilter string) (templates []Template, err error) {
	seenIDs, totalCount := map[string]bool{}, -1
	for page := 1; len(templates) != totalCount; page++ {
		params := map[string]string{"PageNumber": strconv.Itoa(page), "PageSize": strconv.Itoa(pageSize)}
		if nameFilter != "" {
			params["Name"] = nameFilter
		}
		var response struct {
			TotalCount *int
			Templates  struct{ JobTemplates []listItem }
		}
		if err := c.call(ctx, "ListJobTemplates", params, &response); err != nil {
			return nil, err
		}
		previousCount := len(templates)
		for _, item := range response.Templates.JobTemplates {
			if !seenIDs[item.ID] {
				seenIDs[item.ID], templates = true, append(templates, item.toTemplate())
			}
		}
		isCountStable := response.TotalCount != nil && (page == 1 || *response.TotalCount == totalCount)
		totalCount = ptr.Deref(response.TotalCount, 0)
		isStalled := totalCount > 0 && len(templates) == previousCount
		if !isCountStable || isStalled || page > maxPages {
			return nil, safehttp.Error{Message: "the pages of ListJobTemplates are inconsistent; the list may have changed", IsTransient: true}
		}
	}
	return templates, nil
}

// ListByName returns the templates that have exactly this name.
func (c *Client) ListByName(ctx context.Context, name string) ([]Template, error) {
	templates, err := c.list(ctx, name)
	return slices.DeleteFunc(templates, func(t Template) bool { return ptr.Deref(t.JobTemplateName, "") != name }), err
}

// FindByID returns a template, or nil. E-HPC can only list by name, so it lists all templates if this one has been renamed.
func (c *Client) FindByID(ctx context.Context, id, expectedName string) (*Template, error) {
	for _, nameFilter := range []string{expectedName, ""} {
		templates, err := c.list(ctx, nameFilter)
		if i := slices.IndexFunc(templates, func(t Template) bool { return t.ID == id }); i >= 0 {
			return &templates[i], nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil //nolint:nilnil // The template does not exist.
}

// Create creates a template. It is not idempotent, since E-HPC accepts no client token.
func (c *Client) Create(ctx context.Context, desired Template) (id string, err error) {
	var response struct{ TemplateID string }
	params, _ := getParameters(desired)
	err = c.call(ctx, "CreateJobTemplate", params, &response)
	return response.TemplateID, err
}

// Edit changes current to desired. It sends a blank for each removed field, since E-HPC may keep a field that is omitted.
func (c *Client) Edit(ctx context.Context, current, desired Template) error {
	_, params := getParameters(current)
	desiredParams, _ := getParameters(desired)
	maps.Copy(params, desiredParams)
	params["TemplateId"] = current.ID
	return c.call(ctx, "EditJobTemplate", params, new(struct{}))
}

// Delete deletes a template.
func (c *Client) Delete(ctx context.Context, id string) error {
	list, _ := json.Marshal([]map[string]string{{"Id": id}}) // Strings always marshal.
	return c.call(ctx, "DeleteJobTemplates", map[string]string{"Templates": string(list)}, new(struct{}))
}
