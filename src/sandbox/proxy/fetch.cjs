// Sends Node's fetch through the proxy. NODE_USE_ENV_PROXY does that too, but Node 20 lacks it, and it makes every
// process load the HTTP client at its start. This loads nothing until the first fetch.
'use strict';

const nodeFetch = globalThis.fetch;
let isSetUp = false;

function connect({ hostname, port, protocol }, done) {
  const isSecure = protocol === 'https:';
  const net = require('node:net');
  const host = hostname.replace(/^\[|\]$/g, '');
  const target = { host, port: Number(port) || (isSecure ? 443 : 80) };
  const ready = (socket, event) => socket.once('error', done).once(event, () => done(null, socket.off('error', done)));
  const secure = (options) => {
    const servername = net.isIP(host) ? undefined : host;
    ready(require('node:tls').connect({ ...target, servername, ...options }), 'secureConnect');
  };
  const proxy = process.env.HTTPS_PROXY;
  if (!proxy || /^((.*\.)?localhost|127\.[\d.]+|::1|0\.0\.0\.0)$/.test(host)) {
    return isSecure ? secure({}) : ready(net.connect(target), 'connect');
  }
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${target.port}`;
  const request = require('node:http').request(proxy, { method: 'CONNECT', path, agent: false });
  request.once('error', done).once('connect', ({ statusCode, statusMessage }, socket) => {
    if (statusCode !== 200) {
      socket.destroy();
      return done(new Error(`${path}: ${statusCode} ${statusMessage}`));
    }
    return isSecure ? secure({ socket }) : done(null, socket);
  });
  return request.end();
}

function setUp() {
  // This loads the client, which then stores its dispatcher.
  new globalThis.Response();
  const keys = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
  const key = keys.find((candidate) => globalThis[candidate]);
  const Dispatcher = globalThis[key]?.constructor;
  // A program that has chosen a proxy or a mock keeps it.
  if (Dispatcher?.name === 'Agent') {
    globalThis[key] = new Dispatcher({ connect });
  }
}

if (nodeFetch) {
  globalThis.fetch = function fetch(...args) {
    if (!isSetUp) {
      isSetUp = true;
      setUp();
    }
    return nodeFetch(...args);
  };
}
