package ehpcclient

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
)

// provider holds the supported settings of Terraform's alicloud provider. They come from a tenant's Secret, so no error quotes them.
type provider struct {
	AccessKey     string `json:"access_key"`
	SecretKey     string `json:"secret_key"`
	SecurityToken string `json:"security_token"`
	Region        string `json:"region"`
	Protocol      string `json:"protocol"`
	Endpoints     block[struct{ EHPC, STS string }]
	AssumeRole    block[role] `json:"assume_role"`

	// These are rejected, because they would use the operator's own files, network or identity.
	ECSRoleName           string `json:"ecs_role_name"`
	Profile               string `json:"profile"`
	SharedCredentialsFile string `json:"shared_credentials_file"`
	CredentialsURI        string `json:"credentials_uri"`
}

type role struct {
	ARN         string `json:"role_arn"`
	SessionName string `json:"session_name"`
	Policy      string `json:"policy"`
	ExternalID  string `json:"external_id"`
}

// block is a Terraform block, which JSON may give as an object or as a list of one object.
type block[T any] struct{ value T }

func (b *block[T]) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, &[1]*T{&b.value})
	}
	return json.Unmarshal(data, &b.value)
}

// regionPattern excludes names such as oss-cn-beijing, under which anyone can register a host.
var regionPattern = regexp.MustCompile(`^([a-z]{2}|rus)(-[a-z0-9]+)+$`)

func parseProvider(data []byte) (p provider, err error) {
	if data == nil {
		return p, errors.New(`the key "provider" is missing`)
	} else if err := safehttp.DecodeSecret(data, &p); err != nil {
		return p, err
	}
	p.Region = cmp.Or(p.Region, "cn-beijing")
	switch {
	case p.ECSRoleName+p.Profile+p.SharedCredentialsFile+p.CredentialsURI != "":
		return p, errors.New("ecs_role_name, profile, shared_credentials_file and credentials_uri are not allowed; use access_key and secret_key")
	case p.AccessKey == "" || p.SecretKey == "":
		return p, errors.New("access_key and secret_key are required")
	case !regionPattern.MatchString(p.Region):
		return p, errors.New("region is invalid; use a region ID such as cn-beijing")
	}
	return p, nil
}

// resolveEndpoint returns the URL of a service. Alibaba's own publicHost is the default, and is always allowed over HTTPS.
func (p provider) resolveEndpoint(configured, publicHost string, allowlist safehttp.Allowlist) (string, error) {
	address := cmp.Or(configured, publicHost)
	if !strings.Contains(address, "://") {
		address = strings.ToLower(cmp.Or(p.Protocol, "https")) + "://" + address
	}
	if strings.TrimSuffix(address, "/") != "https://"+publicHost && !allowlist.Allows(address) {
		return "", safehttp.ErrNotAllowed
	}
	return address, nil
}
