package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// The names, at any depth, of files and folders that tools on the host obey or run unasked.
// One that starts with * is an ending.
const (
	versionControlNames = `.gitmodules .gitconfig .lfsconfig .githooks .husky .pre-commit-config.yaml .pre-commit-config.yml
		lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml lefthook-local.yml .lefthook .hg .jj .sl .svn .bzr`
	ciNames = `.github .gitlab .gitlab-ci.yml .gitea .forgejo .ci .circleci .buildkite .teamcity .travis.yml .cirrus.yml .drone.yml
		.woodpecker .woodpecker.yml .woodpecker.yaml .appveyor.yml appveyor.yml azure-pipelines.yml bitbucket-pipelines.yml
		cloudbuild.yaml Jenkinsfile`
	editorNames = `.vscode *.code-workspace .devcontainer .devcontainer.json .idea .run .fleet .vs .zed .helix *.sublime-project
		.vim .vimrc .exrc .nvimrc .nvim.lua .lazy.lua .dir-locals.el .dir-locals-2.el .emacs .emacs.d`
	shellNames = `.envrc .direnv .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .zshrc .zshenv .zprofile .zlogin
		.zlogout .config .mise.toml mise.toml .mise.local.toml mise.local.toml .mise .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs .cargo
		.gdbinit .lldbinit .ripgreprc`
	agentNames = `.agents AGENTS.md AGENTS.override.md .mcp.json .claude .claude.json CLAUDE.md CLAUDE.local.md .codex .gemini GEMINI.md
		.cursor .cursorrules .windsurf .windsurfrules .clinerules .roo .continue .kiro .aider.conf.yml .opencode opencode.json`
)

// The reasons for holding a change back.
const (
	heldGit        = "git obeys or runs it"
	heldRepository = "a new repository, whose settings git would obey"
	heldHistory    = "it would wipe the repository's history"
	heldCI         = "CI settings"
)

// gitData is what a git directory has that only records history. All else in one is held.
const gitData = `objects refs logs reftable packed-refs index shallow description branches info rr-cache lfs HEAD ORIG_HEAD FETCH_HEAD
	MERGE_HEAD MERGE_MODE MERGE_MSG MERGE_RR AUTO_MERGE CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD COMMIT_EDITMSG SQUASH_MSG TAG_EDITMSG`

// fold spells a path as a filesystem that ignores case, invisible characters and trailing
// dots would match it, since the folder may be on one, or be copied to one.
func fold(path string) string {
	names := strings.Split(strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, path), "/")
	for i, name := range names {
		if names[i] = strings.TrimRight(name, ". "); names[i] == "git~1" {
			names[i] = ".git"
		}
	}
	return strings.Join(names, "/")
}

// holds decides which changes would later run on the host. Its paths are absolute.
type holds struct {
	*review
	names    map[string]string // folded, with the reason
	spelling []string          // the same, as tools spell them

	added   map[string]bool // folded paths that the guest has a new file at
	folders map[string]folder
	aliases
}

// A folder is what its place means for the files in it.
type folder struct {
	held       string
	repository string // the git directory that it is, or is in
	vendored   bool   // other projects' CI settings lie here unread
}

// holdBack sets each change's held and repository.
func (r *review) holdBack() {
	if len(r.changes) == 0 {
		return
	}
	h := &holds{review: r, names: map[string]string{}, added: map[string]bool{}, folders: map[string]folder{}}
	for reason, names := range map[string]string{
		"version control settings": versionControlNames, heldCI: ciNames, "editor settings": editorNames,
		"shell or tool settings": shellNames, "agent settings": agentNames,
	} {
		for name := range strings.FieldsSeq(names) {
			h.names[fold(name)], h.spelling = reason, append(h.spelling, name)
		}
	}
	for _, c := range r.changes {
		if c.new.mode != 0 {
			h.added[fold(r.Folder+"/"+c.path)] = true
		}
	}
	for _, c := range r.changes {
		c.held, c.repository = h.judge(c)
	}
	h.findAliases()
	for _, c := range r.changes {
		if reason := h.aliased(r.Folder+"/"+c.path, c.new.mode); reason != "" && c.held == "" {
			c.held, c.repository = reason, ""
		}
	}
	wiped := map[string]bool{}
	for _, c := range r.changes {
		if c.repository != "" && r.wipesHistory(c) {
			wiped[c.repository] = true
		}
	}
	for _, c := range r.changes {
		if wiped[c.repository] {
			c.held = heldHistory
		}
	}
}

// wipesHistory takes a change to git's data. git itself never removes HEAD or the folder
// of objects, and a diff would show the loss only as a count.
func (r *review) wipesHistory(c *change) bool {
	name := r.inRepository(c)
	if c.new.mode != 0 || !policy.Within(name, "objects") {
		return c.new.mode == 0 && name == "HEAD"
	}
	folder, inside := strings.CutPrefix(c.repository+"/objects", r.Folder+"/")
	objects := r.log.Find(folder)
	return inside && (objects == nil || objects.Ino == 0) // It has gone, or was made anew.
}

func (h *holds) byName(name string) string {
	name = fold(name)
	if reason := h.names[name]; reason != "" {
		return reason
	}
	return h.names["*"+filepath.Ext(name)]
}

func (h *holds) judge(c *change) (held, repository string) {
	path := h.Folder + "/" + c.path
	at := h.folder(filepath.Dir(path))
	if c.new.mode.IsDir() {
		at = h.folder(path)
	} else {
		at = h.step(at, path)
	}
	_, name := ledger.Split(c.path)
	switch {
	case at.held != "":
		return at.held, ""
	case at.repository == path:
		return "", path
	case at.repository != "":
		plain := c.new.mode == 0 || c.new.mode.IsDir() || c.new.mode.IsRegular()
		if plain && isGitData(path[len(at.repository)+1:]) {
			return "", at.repository
		}
		return heldGit, ""
	case fold(name) == ".git":
		return heldGit, ""
	case name == c.path && h.becomesRepository(h.Folder) && strings.Contains(" head config hooks commondir ", " "+fold(name)+" "):
		return heldRepository, ""
	}
	return "", ""
}

// step is what the last name of a path adds to its folder's meaning.
func (h *holds) step(at folder, path string) folder {
	name := filepath.Base(path)
	if at.held == "" && at.repository == "" && policy.Within(path, h.Folder) {
		if at.held = h.byName(name); at.held == heldCI && at.vendored {
			at.held = ""
		}
		at.vendored = at.vendored || name == "node_modules" || name == "site-packages"
	}
	return at
}

func (h *holds) folder(path string) folder {
	at, known := h.folders[path]
	if known || path == "/" {
		return at
	}
	at = h.step(h.folder(filepath.Dir(path)), path)
	switch {
	case at.held != "":
	case isRepository(path, exists):
		at.repository = path
	case !policy.Within(filepath.Dir(path), h.Folder):
	case path == h.Folder+"/.git" && !h.isNested():
		at.repository = path
	case fold(filepath.Base(path)) == ".git" || h.becomesRepository(path):
		at.held = heldRepository
	}
	h.folders[path] = at
	return at
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// isRepository reports whether git could take a folder for its own, whatever its name.
func isRepository(dir string, has func(path string) bool) bool {
	return has(dir+"/HEAD") && (has(dir+"/objects") || has(dir+"/commondir"))
}

func (h *holds) becomesRepository(dir string) bool {
	return isRepository(dir, func(path string) bool { return h.added[fold(path)] || exists(path) })
}

// isNested reports whether the workspace's folder is inside a repository's working tree.
func (h *holds) isNested() bool {
	for dir := h.Folder; dir != "/"; {
		if dir = filepath.Dir(dir); exists(filepath.Join(dir, ".git")) {
			return true
		}
	}
	return false
}

// isGitData takes a path within a git directory.
func isGitData(path string) bool {
	top, rest, _ := strings.Cut(path, "/")
	switch rest = fold(rest); {
	case top == "info":
		return rest == "" || rest == "refs" || rest == "exclude"
	case top == "objects" && strings.HasSuffix(rest, "alternates"), top == "refs" && policy.Within(rest, "replace"):
		return false // These change what the other objects mean.
	}
	for name := range strings.FieldsSeq(gitData) {
		if name == top {
			return true
		}
	}
	return strings.HasPrefix(top, "sharedindex.")
}
