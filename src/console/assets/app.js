// Fetches the console's pages with the person's token, and keeps their live parts up to date. The server makes and
// escapes all markup. Whatever this script writes itself is set as text.

const POLL_MS = 1000;
// After a list has shifted, a click that was meant for another request must not land.
const SETTLE_MS = 700;
const KEY = 'fsgate-console-token';

const find = (selector) => document.querySelector(selector);
const main = find('main');
// Each element's markup as the server sent it, before anyone typed into it.
const sent = new WeakMap();
let turn = 0;
let poll;
let statusTimer;

const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
const route = () => (location.hash.startsWith('#/') && location.hash.slice(2)) || 'inbox';

function request(path, body) {
  const headers = { authorization: `Bearer ${token()}`, 'content-type': 'application/json' };
  return fetch(path, { headers, credentials: 'omit', method: body ? 'POST' : 'GET', body: JSON.stringify(body) });
}

function tell(text, isBad = false) {
  Object.assign(find('#status'), { textContent: text, className: isBad ? 'bad' : 'good' });
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => (find('#status').textContent = ''), isBad ? 15000 : 5000);
}

function showLogin() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  clearTimeout(poll);
  turn += 1;
  find('nav').hidden = find('#account').hidden = true;
  document.title = 'fsgate';
  main.replaceChildren(find(`#by-${document.body.dataset.door}`).content.cloneNode(true));
  main.querySelector('input')?.focus();
}

function prepare(page) {
  for (const item of page.querySelectorAll('[data-live] > *')) sent.set(item, item.outerHTML);
  for (const time of page.querySelectorAll('time')) {
    const date = new Date(time.dateTime);
    const isToday = date.toDateString() === new Date().toDateString();
    time.textContent = date.toLocaleString([], { dateStyle: isToday ? undefined : 'medium', timeStyle: 'medium' });
    time.title = time.dateTime;
  }
}

// Items that have not changed stay as they are, with their focus and what was typed into them.
function update(list, fresh) {
  const old = new Map([...list.children].map((item) => [sent.get(item), item]));
  const wanted = [...fresh.children].map((item) => old.get(sent.get(item)) ?? item);
  const gone = [...list.children].filter((item) => !wanted.includes(item));
  const hasShifted = [...list.children].some((item, index) => item !== wanted[index]);
  if (hasShifted && list.querySelector('button')) {
    list.classList.add('settling');
    setTimeout(() => list.classList.remove('settling'), SETTLE_MS);
  }
  for (const item of gone) item.remove();
  wanted.forEach((item, index) => {
    if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
  });
}

function show(page, isNew) {
  prepare(page);
  const shown = main.firstElementChild;
  const lists = [...page.querySelectorAll('[data-live]')];
  if (!isNew && shown?.dataset.version === page.dataset.version) {
    for (const fresh of lists) update(main.querySelector(`[data-live="${fresh.dataset.live}"]`), fresh);
  } else {
    main.replaceChildren(page);
  }
  const waiting = Number(page.dataset.waiting);
  Object.assign(find('#waiting'), { textContent: waiting, hidden: !waiting });
  document.title = `${waiting ? `(${waiting}) ` : ''}${main.querySelector('h1').textContent} · fsgate`;
  find('#name').textContent = page.dataset.name;
  find('nav').hidden = find('#account').hidden = false;
  for (const link of document.querySelectorAll('nav a')) {
    link.ariaCurrent = link.dataset.pages.split(' ').includes(route().split(/[/?]/)[0]) ? 'page' : null;
  }
  if (isNew) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  return lists.length > 0;
}

async function load(isNew) {
  clearTimeout(poll);
  if (!token()) return showLogin();
  const own = ++turn;
  let isLive = true;
  try {
    // A link must not lead this request to anything but a page.
    const address = new URL(`pages/${route()}`, location.href);
    if (!address.href.startsWith(new URL('pages/', location.href).href)) return location.replace('#/inbox');
    const response = await request(address);
    const text = await response.text();
    if (own !== turn) return;
    find('#offline').hidden = true;
    if ([401, 403].includes(response.status)) {
      showLogin();
      return tell(response.status === 403 ? 'That token is not an approver’s.' : 'You are not signed in.', true);
    }
    if (!response.ok) throw new Error(text);
    isLive = show(new DOMParser().parseFromString(text, 'text/html').body.firstElementChild, isNew);
    // Each page searches the log only for a moment. This goes on until something is found.
    const further = isNew && main.querySelector('a[data-keep-looking]');
    isNew = false;
    if (further) return location.replace(further.href);
  } catch (error) {
    if (own !== turn) return;
    if (error instanceof TypeError) find('#offline').hidden = false;
    else tell(error.message, true);
  }
  if (isLive) poll = setTimeout(() => load(isNew), document.hidden ? 10 * POLL_MS : POLL_MS);
}

async function act(form, fields) {
  const buttons = [...form.querySelectorAll('button')];
  for (const button of buttons) button.disabled = true;
  try {
    const response = await request(form.getAttribute('action'), fields);
    if (!response.ok) throw new Error(await response.text());
    const { message, next } = await response.json();
    tell(message);
    if (next && next !== `#/${route()}`) return location.assign(next);
  } catch (error) {
    tell(error.message, true);
  } finally {
    for (const button of buttons) button.disabled = false;
  }
  await load(!main.querySelector('[data-live]'));
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

document.addEventListener('submit', (event) => {
  event.preventDefault();
  const form = event.target;
  const fields = [...new FormData(form, event.submitter)].filter(([, value]) => value);
  if (form.getAttribute('id') === 'login') {
    (form.elements.stay.checked ? localStorage : sessionStorage).setItem(KEY, form.elements.token.value.trim());
    load(true);
  } else if (form.getAttribute('method') === 'post') {
    act(form, Object.fromEntries(fields));
  } else {
    const next = `${form.getAttribute('action')}?${new URLSearchParams(fields)}`;
    if (next === location.hash) load(true);
    else location.assign(next);
  }
});

async function start() {
  const code = location.hash.match(/^#login=(\w+)$/)?.[1];
  if (code) {
    history.replaceState(null, '', '#/inbox');
    const response = await request('login', { code });
    if (response.ok) localStorage.setItem(KEY, (await response.json()).token);
  }
  load(true);
}

find('#leave').addEventListener('click', showLogin);
addEventListener('hashchange', start);
document.addEventListener('visibilitychange', () => {
  if (!document.hidden && main.querySelector('[data-live]')) load(false);
});
start();
