package image

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/types"
)

// A challenge is one way to log in. Its scheme and the names of its parameters are in lower case.
type challenge struct {
	scheme     string
	parameters map[string]string
}

// parseChallenges takes WWW-Authenticate, in which commas part both challenges and their parameters.
func parseChallenges(header string) (all []challenge) {
	for rest := header; ; {
		if rest = strings.TrimLeft(rest, " \t,"); rest == "" {
			return all
		}
		end := strings.IndexAny(rest+" ", " \t,=")
		word := strings.ToLower(rest[:end])
		after, isParameter := strings.CutPrefix(strings.TrimLeft(rest[end:], " \t"), "=")
		if rest = after; !isParameter {
			all = append(all, challenge{word, map[string]string{}})
			continue
		}
		var value string
		if value, rest = cutValue(strings.TrimLeft(rest, " \t")); len(all) != 0 {
			all[len(all)-1].parameters[word] = value
		}
	}
}

// cutValue takes a word, or a string in quotes.
func cutValue(text string) (value, rest string) {
	if !strings.HasPrefix(text, `"`) {
		end := strings.IndexAny(text+" ", " \t,")
		return text[:end], text[end:]
	}
	var quoted []byte
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return string(quoted), text[i+1:]
		} else if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		quoted = append(quoted, text[i])
	}
	return string(quoted), ""
}

// dockersAccount returns an empty one if Docker has none for a server. A credential helper
// may be waiting for a person, and cannot be stopped, so it is left behind when ctx ends.
func dockersAccount(ctx context.Context, server string) (types.AuthConfig, error) {
	file, err := config.Load(os.Getenv(config.EnvOverrideConfigDir))
	if err != nil {
		return types.AuthConfig{}, fmt.Errorf("read Docker's credentials: %w", err)
	}
	helper := "docker-credential-" + cmp.Or(file.CredentialHelpers[server], file.CredentialsStore)
	if strings.Contains(helper, "/") { // It would be run from the current folder, which a guest may have written.
		return types.AuthConfig{}, fmt.Errorf("%s names the helper %q, which is a path", file.Filename, helper)
	}
	var account types.AuthConfig
	done := make(chan error, 1)
	go func() {
		var err error
		account, err = file.GetAuthConfig(server)
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return types.AuthConfig{}, fmt.Errorf("ask %s: %w", helper, err)
	}
	return account, nil
}

// logIn returns a value for the header Authorization, or "" if it has nothing to offer.
// Credentials that cannot be read do not keep it from a public image.
func (r *registry) logIn(ctx context.Context, challenges []challenge) (string, error) {
	account, err := dockersAccount(ctx, r.name.login())
	r.mu.Lock()
	r.noAccount = err
	r.mu.Unlock()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if account.RegistryToken != "" {
		return "Bearer " + account.RegistryToken, nil
	}
	if i := slices.IndexFunc(challenges, func(c challenge) bool { return c.scheme == "bearer" }); i >= 0 {
		token, err := r.fetchToken(ctx, challenges[i], account)
		if err != nil {
			return "", fmt.Errorf("get a token: %w", err)
		}
		return "Bearer " + token, nil
	} else if slices.ContainsFunc(challenges, func(c challenge) bool { return c.scheme == "basic" }) {
		return basic(account), nil
	}
	return "", nil
}

func basic(account types.AuthConfig) string {
	if account.Password == "" {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(account.Username+":"+account.Password))
}

// fetchToken asks the server that the registry names. An empty account gets what the public does.
func (r *registry) fetchToken(ctx context.Context, c challenge, account types.AuthConfig) (string, error) {
	realm, err := url.Parse(c.parameters["realm"])
	if err != nil || realm.Host == "" {
		return "", fmt.Errorf("the registry names no server for that, but %.100q", c.parameters["realm"])
	} else if r.scheme == "https" && realm.Scheme != "https" {
		return "", fmt.Errorf("the registry has TLS, and its server for logins, %s, has not", realm.Host)
	}
	query := realm.Query()
	if service := c.parameters["service"]; service != "" {
		query.Set("service", service)
	}
	// A registry that stands in for another may spell the repository otherwise.
	scopes := []string{"repository:" + r.name.repository + ":pull"}
	if asked := strings.Fields(c.parameters["scope"]); len(asked) != 0 && !slices.Contains(asked, scopes[0]) {
		scopes = append(asked, scopes...)
	}
	var request *http.Request
	if account.IdentityToken != "" {
		query.Set("scope", strings.Join(scopes, " "))
		query.Set("grant_type", "refresh_token")
		query.Set("refresh_token", account.IdentityToken)
		query.Set("client_id", "redoubt")
		if request, err = http.NewRequestWithContext(ctx, http.MethodPost, realm.String(), strings.NewReader(query.Encode())); err != nil {
			return "", err
		}
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else {
		query["scope"] = scopes
		realm.RawQuery = query.Encode()
		if request, err = http.NewRequestWithContext(ctx, http.MethodGet, realm.String(), nil); err != nil {
			return "", err
		} else if authorization := basic(account); authorization != "" {
			request.Header.Set("Authorization", authorization)
		}
	}
	text, err := readDocument(r.send(request))
	if refused, ok := errors.AsType[refusal](err); ok && refused.status == http.StatusNotFound {
		return "", errors.New(refused.Error()) // It is not the image that is missing.
	} else if err != nil {
		return "", err
	}
	var answer struct {
		Token       string
		AccessToken string `json:"access_token"`
	}
	if json.Unmarshal(text, &answer) != nil || answer.Token+answer.AccessToken == "" {
		return "", fmt.Errorf("%s answers with none", realm.Host)
	}
	return cmp.Or(answer.AccessToken, answer.Token), nil
}
