# slow
# packages: nodejs npm
# Packs a library, installs it with npm, and serves it from workers while watching a file.
mkdir library app
echo '{"name": "double", "version": "1.0.0"}' >library/package.json
echo 'module.exports = n => 2 * n' >library/index.js
(cd library && npm pack --offline)
cd app
echo '{"name": "app", "version": "1.0.0", "scripts": {"test": "node test.js"}}' >package.json
cat >test.js <<'END'
const cluster = require('cluster'), fs = require('fs'), http = require('http')
if (cluster.isPrimary) {
  cluster.fork().on('listening', () => http.get('http://127.0.0.1:8080/21', reply => reply.on('data', body => {
    fs.watch('.', (_, name) => { if (name == 'answer') process.exit(0) })
    fs.writeFileSync('answer', body)
  })))
} else {
  http.createServer((request, reply) => reply.end(String(require('double')(request.url.slice(1))))).listen(8080)
}
END
npm install --offline --no-audit --no-fund ../library/double-1.0.0.tgz
npm test --offline
[ "$(cat answer)" = 42 ]
