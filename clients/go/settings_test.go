package snowlease

import (
	"math/rand"
	"strings"
	"testing"
)

func TestAnOptionWinsOverAVariable(t *testing.T) {
	t.Setenv("SNOWLEASE_URL", "https://unusable")
	t.Setenv("SNOWLEASE_BLOCKS", "unusable")
	chosen := must(resolveSettings(DefaultTimeout, []Option{nil, WithSocket(" /s "), WithURL(""), WithBlocks(false)}))
	wantEqual(t, chosen.address, "/s")
	wantEqual(t, chosen.blocks, false)
	chosen = must(resolveSettings(DefaultTimeout, []Option{WithURL("[::1]:7/"), WithSocket("/s"), WithBlocks(true)}))
	wantEqual(t, chosen.address, "http://[::1]:7")
}

func TestABadSettingIsTheErrorOfEveryCall(t *testing.T) {
	for _, client := range []*Client{
		nil, {}, New(0), New(-1), New(DefaultTimeout, WithURL("ftp://localhost:1")),
		New(DefaultTimeout, WithSocket(strings.Repeat("/s", 100))),
	} {
		for _, err := range append(errorsOfEveryDraw(background, client), errorOf(client.Status(background))) {
			wantProblem(t, err, ErrSetting, "bad-setting")
		}
		wantEqual(t, client.Close(), nil)
	}
}

func TestAURLIsAHostAndAPortOrIsRefused(t *testing.T) {
	pieces := []string{
		"http://", "HTTP://", "https://", "host", "[::1]", ":", ":80", ":0", "99999", "/", "?", "#", "me:secret@",
		" ", "\r\n", "%0a", "%20",
	}
	accepted := 0
	for seed := int64(0); seed < 20_000; seed++ {
		random, text := rand.New(rand.NewSource(seed)), ""
		for left := 1 + random.Intn(4); left > 0; left-- {
			text += pieces[random.Intn(len(pieces))]
		}
		parsed, err := parseURL("SNOWLEASE_URL", text)
		if err != nil {
			wantProblem(t, err, ErrSetting, "bad-setting")
			wantEqual(t, strings.Contains(err.Error(), "secret"), false)
			continue
		}
		accepted++
		if again, _ := parseURL("", parsed.address); again != parsed || strings.ContainsAny(parsed.host, "/?#@ \r\n") {
			t.Fatalf("seed %d: %q gives %+v", seed, text, parsed)
		}
	}
	wantEqual(t, accepted > 100, true)
}
