package toolchain

import (
	"encoding/xml"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A Format reads settings files, of which the last ranks highest. It reports their settings to set,
// and returns a file that holds no credential, and whether that leaves nothing out.
type Format func(texts []string, set func(key, value string)) (kept string, whole bool)

// lines is the format of "key = value" lines, where an indented line goes on with the one above.
// It keeps the keys that match an expression.
func lines(keep string) Format {
	return func(texts []string, set func(key, value string)) (string, bool) {
		wanted := regexp.MustCompile(`^(` + keep + `)$`)
		var kept strings.Builder
		var key, value string
		for line := range strings.Lines(strings.Join(texts, "\n\n")) {
			name, rest, assigns := strings.Cut(line, "=")
			switch trimmed := strings.TrimSpace(line); {
			case trimmed == "" || strings.ContainsAny(trimmed[:1], "#;["):
				continue
			case assigns && !strings.Contains(name, "://"):
				key, value = strings.TrimSpace(name), strings.TrimSpace(rest)
				if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
					value = value[1 : len(value)-1]
				}
				if key != "" && wanted.MatchString(key) {
					kept.WriteString(key + "=" + withoutCredentials(value) + "\n")
				}
			case line[0] == ' ' || line[0] == '\t':
				value = strings.TrimSpace(value + " " + trimmed)
			default:
				continue
			}
			set(key, value)
		}
		return kept.String(), false
	}
}

// tables is TOML, of which only the highest file counts. It leaves out what is named like a
// credential, and the host's own proxy and cache.
func tables(texts []string, set func(key, value string)) (string, bool) {
	var top map[string]any
	text := texts[len(texts)-1]
	if toml.Unmarshal([]byte(text), &top) != nil {
		return "", false
	}
	private := regexp.MustCompile(`(?i)token|passw|secret|credential|auth|key$|keyring|proxy$|^cache-dir$`)
	whole := !strings.Contains(strings.ToLower(text), "token") && withoutCredentials(text) == text // comments count too
	var clean func(path string, node any) any
	clean = func(path string, node any) any {
		switch node := node.(type) {
		case map[string]any:
			for key, value := range node {
				if node[key] = clean(path+"."+key, value); private.MatchString(key) {
					whole = false
					delete(node, key)
				}
			}
		case []any:
			for i, value := range node {
				node[i] = clean(path+"."+strconv.Itoa(i), value)
			}
		case string:
			set(path[1:], node)
			return withoutCredentials(node)
		}
		return node
	}
	kept, _ := toml.Marshal(clean("", top)) // what was decoded can be encoded
	return string(kept), whole
}

// mavenFile is the part of Maven's settings that says where artifacts come from. Offline too, Maven
// refuses one that it got from a repository whose id it does not know. Servers, proxies and
// properties are left out, since any of them may hold a password.
type mavenFile struct {
	XMLName  xml.Name          `xml:"settings"`
	Local    string            `xml:"localRepository,omitempty"`
	Offline  string            `xml:"offline,omitempty"`
	Groups   []string          `xml:"pluginGroups>pluginGroup"`
	Mirrors  []mavenRepository `xml:"mirrors>mirror"`
	Profiles []mavenProfile    `xml:"profiles>profile"`
	Active   []string          `xml:"activeProfiles>activeProfile"`
}

type mavenProfile struct {
	ID         string `xml:"id,omitempty"`
	Activation *struct {
		Default  string `xml:"activeByDefault,omitempty"`
		JDK      string `xml:"jdk,omitempty"`
		Property *struct {
			Name  string `xml:"name"`
			Value string `xml:"value,omitempty"`
		} `xml:"property"`
	} `xml:"activation"`
	Repositories []mavenRepository `xml:"repositories>repository"`
	Plugins      []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string       `xml:"id"`
	URL       string       `xml:"url"`
	MirrorOf  string       `xml:"mirrorOf,omitempty"`
	Blocked   string       `xml:"blocked,omitempty"`
	Releases  *mavenPolicy `xml:"releases"`
	Snapshots *mavenPolicy `xml:"snapshots"`
}

type mavenPolicy struct {
	Enabled string `xml:"enabled,omitempty"`
	Update  string `xml:"updatePolicy,omitempty"`
}

// mavenSettings merges the files, the highest first, since Maven takes the first mirror that fits.
func mavenSettings(texts []string, set func(key, value string)) (string, bool) {
	var all mavenFile
	for i := range texts {
		local := all.Local
		decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(texts[len(texts)-1-i], "?")))
		decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
		_ = decoder.Decode(&all) // It appends to the lists. Maven itself reports a fault in the file.
		if local != "" {
			all.Local = local
		}
	}
	set("local-repository", strings.TrimSpace(all.Local))
	all.Local, all.XMLName = "", xml.Name{}
	repositories := all.Mirrors
	for _, profile := range all.Profiles {
		repositories = append(append(repositories, profile.Repositories...), profile.Plugins...)
	}
	for i, repository := range repositories {
		if strings.TrimSpace(repository.Blocked) != "true" {
			set("url-"+strconv.Itoa(i), repository.URL)
		}
	}
	kept, _ := xml.MarshalIndent(all, "", "  ") // plain strings, which cannot fail
	return withoutCredentials(string(kept)) + "\n", false
}
