package snowlease

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// DefaultTimeout outlasts the kubelet's first two restarts of a container.
const DefaultTimeout = 15 * time.Second

const (
	defaultSocket     = "/run/snowlease/http.sock"
	longestSocketPath = 107
)

// Option is a setting for [New]. It wins over the environment's variables.
type Option func(*options)

type options struct {
	url, socket string
	blocks      *bool
}

// WithURL connects to http://HOST:PORT, like SNOWLEASE_URL. It wins over [WithSocket]. An empty URL changes nothing.
func WithURL(url string) Option {
	return func(o *options) { o.url = strings.TrimSpace(url) }
}

// WithSocket connects to a Unix socket, like SNOWLEASE_SOCKET. An empty path changes nothing.
func WithSocket(path string) Option {
	return func(o *options) { o.socket = strings.TrimSpace(path) }
}

// WithBlocks switches blocks on or off, like SNOWLEASE_BLOCKS. Without them each call is a round trip.
func WithBlocks(on bool) Option {
	return func(o *options) { o.blocks = &on }
}

type settings struct {
	endpoint
	timeout time.Duration
	blocks  bool
}

// endpoint is where the sidecar listens.
type endpoint struct {
	network, target string
	// host is for the Host header, and address for messages.
	host, address string
}

func resolveSettings(timeout time.Duration, given []Option) (settings, error) {
	if timeout <= 0 {
		return settings{}, badSetting(fmt.Sprintf("the timeout %v is not above 0", timeout), "pass DefaultTimeout")
	}
	var chosen options
	for _, option := range given {
		if option != nil {
			option(&chosen)
		}
	}
	endpoint, err := chosen.resolveEndpoint()
	if err != nil {
		return settings{}, err
	}
	blocks, err := chosen.resolveBlocks()
	return settings{endpoint, timeout, blocks}, err
}

func variable(name string) string {
	return strings.TrimSpace(os.Getenv(name))
}

func (o options) resolveEndpoint() (endpoint, error) {
	switch {
	case o.url != "":
		return parseURL("WithURL", o.url)
	case o.socket != "":
		return parseSocket("WithSocket", o.socket)
	case variable("SNOWLEASE_URL") != "":
		return parseURL("SNOWLEASE_URL", variable("SNOWLEASE_URL"))
	case variable("SNOWLEASE_SOCKET") != "":
		return parseSocket("SNOWLEASE_SOCKET", variable("SNOWLEASE_SOCKET"))
	default:
		return parseSocket("the default socket", defaultSocket)
	}
}

func (o options) resolveBlocks() (bool, error) {
	if o.blocks != nil {
		return *o.blocks, nil
	}
	text := variable("SNOWLEASE_BLOCKS")
	switch strings.ToLower(text) {
	case "", "on", "true", "yes", "1":
		return true, nil
	case "off", "false", "no", "0":
		return false, nil
	default:
		return false, badSetting(fmt.Sprintf("SNOWLEASE_BLOCKS is %q", abridge(text)), "set it to on or off")
	}
}

func parseSocket(setting, path string) (endpoint, error) {
	if len(path) > longestSocketPath || strings.ContainsRune(path, 0) {
		detail := fmt.Sprintf("%s is %q, which cannot be a socket's path", setting, abridge(path))
		return endpoint{}, badSetting(detail, fmt.Sprintf("use a path of at most %d bytes", longestSocketPath))
	}
	if found, err := os.Stat(path); err == nil && found.IsDir() {
		return endpoint{}, badSetting(fmt.Sprintf("%s is the folder %q", setting, path), "name the file http.sock in it")
	}
	return endpoint{network: "unix", target: path, host: "localhost", address: path}, nil
}

func parseURL(setting, text string) (endpoint, error) {
	// The text is not repeated, because it may hold a password.
	refuse := func(flaw string) (endpoint, error) {
		return endpoint{}, badSetting(setting+" "+flaw, "write it as http://HOST:PORT")
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	parsed, err := url.Parse(text)
	switch {
	case err != nil:
		return refuse("is not a URL")
	case parsed.Scheme != "http":
		return refuse("has a scheme other than http")
	case parsed.User != nil:
		return refuse("has a user")
	case parsed.Path != "" && parsed.Path != "/":
		return refuse("has a path")
	case strings.ContainsAny(text, "?#"):
		return refuse("has a query or a fragment")
	case parsed.Hostname() == "" || !isWord(parsed.Host):
		return refuse("has no host")
	case strings.Contains(parsed.Hostname(), ":") && !strings.HasPrefix(parsed.Host, "["):
		return refuse("has an IPv6 address without brackets")
	}
	port := parsed.Port()
	if port == "" && !strings.HasSuffix(parsed.Host, ":") {
		port = "80"
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return refuse("has a port that is not from 1 to 65535")
	}
	target := net.JoinHostPort(parsed.Hostname(), port)
	return endpoint{network: "tcp", target: target, host: target, address: "http://" + target}, nil
}
