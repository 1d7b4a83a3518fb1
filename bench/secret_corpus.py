"""Makes a seeded corpus of made-up secrets, one to a file.

The shapes describe the services' tokens as their manuals show them. They are kept apart from the
gateway's rules, and include services that those have no rule for.
"""

import base64
import json
import random
import re
import string
import textwrap
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

BASE62 = string.digits + string.ascii_uppercase + string.ascii_lowercase
ALPHABETS = {
    "a": BASE62,
    "b": BASE62 + "+/",
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "m": string.ascii_letters,
    "t": string.ascii_uppercase + "234567",
    "u": BASE62 + "-_",
    "E": "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L",
    "U": string.ascii_uppercase + string.digits,
}

# Each line has the usual name of a variable, then shapes. `<a36>` is 36 of the alphabet `a`.
COVERED = """
ADOBE_CLIENT_SECRET p8e-<a32>
AGE_KEY AGE-SECRET-KEY-1<E58>
AIRTABLE_TOKEN pat<a14>.<h64>
ALGOLIA_API_KEY <h32>
ANTHROPIC_API_KEY sk-ant-api03-<u93>AA sk-ant-admin01-<u93>AA
APIFY_TOKEN apify_api_<a36>
ARTIFACTORY_TOKEN AKCp<a69> cmVmdGtu<a56>
ATLASSIAN_API_TOKEN ATATT3xFfGF0<u171>=<U8>
AWS_SECRET_ACCESS_KEY <b40>
AWS_BEARER_TOKEN_BEDROCK ABSKQmVkcm9ja0FQSUtleS<b109>=
AZURE_CLIENT_SECRET <a3>8Q~<u34>
BREVO_API_KEY xkeysib-<h64>-<a16>
BUILDKITE_TOKEN bkua_<h40>
CEREBRAS_API_KEY csk-<l48>
CIRCLECI_TOKEN CCIPAT_<a22>_<h40>
CLOJARS_TOKEN CLOJARS_<h60>
CLOUDFLARE_API_TOKEN <u40>
COHERE_API_KEY <a40>
CRATES_IO_TOKEN cio<a32>
DATABRICKS_TOKEN dapi<h32>
DATADOG_API_KEY <h32>
DEEPSEEK_API_KEY sk-<h32>
DENO_DEPLOY_TOKEN ddp_<a36>
DIGITALOCEAN_TOKEN dop_v1_<h64> doo_v1_<h64>
DISCORD_BOT_TOKEN MT<a24>.<u6>.<u38>
DOCKER_TOKEN dckr_pat_<u27>
DOPPLER_TOKEN dp.pt.<a43> dp.st.prd.<a43>
DROPBOX_TOKEN sl.<u135>
DUFFEL_TOKEN duffel_live_<u43>
DYNATRACE_TOKEN dt0c01.<t24>.<t64>
EASYPOST_API_KEY EZAK<a54>
ELEVENLABS_API_KEY sk_<h48>
FACEBOOK_ACCESS_TOKEN EAAC<a180>
FIGMA_TOKEN figd_<u40>
FLY_API_TOKEN fo1_<u43>
GITHUB_TOKEN ghp_<crc> gho_<crc> ghs_<crc> github_pat_11<U20>_<a59>
GITLAB_TOKEN glpat-<u20> gldt-<u20> glrt-<u20> glptt-<h40>
GOOGLE_API_KEY AIzaSy<u33>
GOOGLE_CLIENT_SECRET GOCSPX-<u28>
GRAFANA_TOKEN glsa_<a32>_<h8> glc_eyJ<a120>=
GROQ_API_KEY gsk_<a52>
HEROKU_API_KEY HRKU-AA<u58>
HUBSPOT_TOKEN pat-na1-<uuid>
HUGGINGFACE_TOKEN hf_<m34>
JWT <jwt>
LANGFUSE_SECRET_KEY sk-lf-<uuid>
LANGSMITH_API_KEY lsv2_pt_<h32>_<h10>
LINEAR_API_KEY lin_api_<a40>
MAILCHIMP_API_KEY <h32>-us14
MAILGUN_API_KEY key-<h32> <h32>-<h8>-<h8>
MISTRAL_API_KEY <a32>
NEON_API_KEY napi_<l64>
NETLIFY_AUTH_TOKEN nfp_<a36>
NEW_RELIC_API_KEY NRAK-<U27>
NGROK_AUTHTOKEN 2<a26>_<d1><a20>
NOTION_TOKEN ntn_<d11><a35>
NPM_TOKEN npm_<crc>
NVIDIA_API_KEY nvapi-<u64>
OKTA_API_TOKEN 00<u40>
OPENAI_API_KEY sk-proj-<u74>T3BlbkFJ<u74> sk-<a20>T3BlbkFJ<a20>
OPENROUTER_API_KEY sk-or-v1-<h64>
OPENSHIFT_TOKEN sha256~<u43>
PERPLEXITY_API_KEY pplx-<a48>
PINECONE_API_KEY pcsk_<a6>_<a63>
PLANETSCALE_TOKEN pscale_tkn_<u43> pscale_pw_<u43>
POSTHOG_API_KEY phx_<a47>
POSTMAN_API_KEY PMAK-<h24>-<h34>
PREFECT_API_KEY pnu_<a36>
PULUMI_ACCESS_TOKEN pul-<h40>
PYPI_TOKEN pypi-AgEIcHlwaS5vcmc<u150>
RENDER_API_KEY rnd_<a28>
REPLICATE_API_TOKEN r8_<a37>
RESEND_API_KEY re_<a8>_<a24>
RUBYGEMS_API_KEY rubygems_<h48>
SENDGRID_API_KEY SG.<u22>.<u43>
SENTRY_AUTH_TOKEN sntryu_<h64>
SHIPPO_TOKEN shippo_live_<h40>
SHOPIFY_TOKEN shpat_<h32> shpss_<h32>
SLACK_TOKEN xoxb-<d12>-<d13>-<a24> xoxp-<d12>-<d12>-<d13>-<h32> xapp-1-A<U10>-<d13>-<h64>
SLACK_WEBHOOK https://hooks.slack.com/services/T<U10>/B<U10>/<a24>
SONAR_TOKEN squ_<h40>
SOURCEGRAPH_TOKEN sgp_<h16>_<h40>
SQUARE_ACCESS_TOKEN EAAA<u60> sq0atp-<u22>
STRIPE_SECRET_KEY sk_live_51<a97> rk_live_<a24> sk_test_<a24>
SUPABASE_TOKEN sbp_<h40> sb_secret_<u22>_<u8>
TAILSCALE_API_KEY tskey-api-k<a11>CNTRL-<a33>
TELEGRAM_BOT_TOKEN <d10>:AA<u33>
TERRAFORM_TOKEN <a14>.atlasv1.<a67>
TOGETHER_API_KEY tgp_v1_<u43>
TWILIO_API_KEY SK<h32>
TYPEFORM_TOKEN tfp_<a44>_<a14>
VAULT_TOKEN hvs.CAES<u91>
VERCEL_TOKEN vcp_<a56>
WANDB_API_KEY wandb_v1_<a27>_<a49>
XAI_API_KEY xai-<a80>
"""
NOT_COVERED = """
AMPLITUDE_SECRET_KEY <h32>
ASSEMBLYAI_API_KEY <h32>
BITLY_ACCESS_TOKEN <h40>
CODECOV_TOKEN <uuid>
DEEPGRAM_API_KEY <h40>
FASTLY_API_TOKEN <u32>
INFRACOST_API_KEY ico-<a32>
MAXMIND_LICENSE_KEY <a6>_<a29>_mmk
OPENWEATHER_API_KEY <h32>
POSTMARK_API_TOKEN <uuid>
SNYK_TOKEN <uuid>
TRAVIS_TOKEN <a22>
TWITCH_CLIENT_SECRET <l30>
VULTR_API_KEY <U36>
ZENDESK_API_TOKEN <a40>
"""
# A file's name, and its text. The last four give the secret no name.
PLACES = [
    ("deploy.sh", "#!/bin/sh\nexport {NAME}={secret}\n./deploy\n"),
    ("settings.py", 'DEBUG = False\n{NAME} = "{secret}"\n'),
    ("app.yaml", "app:\n  port: 80\n  {name}: {secret}\n"),
    ("app.json", '{{\n  "{camel}": "{secret}",\n  "port": 80\n}}\n'),
    ("main.tf", 'provider "{service}" {{\n  {name} = "{secret}"\n}}\n'),
    ("call.md", 'Run `curl -H "Authorization: Bearer {secret}" https://{service}.test/v1`.\n'),
    ("client.js", "const client = new {Service}('{secret}');\n"),
    ("main.go", 'func main() {{\n\tc := {service}.New("{secret}")\n}}\n'),
    ("run.log", "12:00:01 INFO connecting to {service} with {secret}\n"),
    ("notes.txt", "For Monday:\n\n{secret}\n"),
]
URLS = [
    "postgres://app:{secret}@db.internal:5432/app",
    "mongodb+srv://app:{secret}@cluster0.k3x9q.mongodb.net/app",
    "mysql://app:{secret}@10.0.0.7/app",
    "redis://:{secret}@cache.internal:6379",
    "https://deploy:{secret}@git.internal/app.git",
]


@dataclass(frozen=True)
class Planted:
    kind: str
    is_covered: bool
    file_name: str
    text: str
    secret: str


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def with_checksum(body: str) -> str:
    """GitHub and npm end a token with the CRC-32 of its body, in base 62."""
    checksum = zlib.crc32(body.encode())
    return body + "".join(BASE62[checksum // 62**place % 62] for place in reversed(range(6)))


def fill(shape: str, dice: random.Random) -> str:
    def part(found: re.Match[str]) -> str:
        name = found[1]
        if name == "crc":
            return with_checksum(fill("<a30>", dice))
        if name == "uuid":
            return fill("<h8>-<h4>-4<h3>-a<h3>-<h12>", dice)
        if name == "jwt":
            claims = [{"alg": "HS256", "typ": "JWT"}, {"sub": fill("<h12>", dice), "exp": 2**32}]
            parts = [json.dumps(each).encode() for each in claims]
            return ".".join(map(base64url, [*parts, dice.randbytes(32)]))
        return "".join(dice.choices(ALPHABETS[name[0]], k=int(name[1:])))

    return re.sub(r"<(\w+)>", part, shape)


def tokens(table: str, dice: random.Random) -> Iterator[Planted]:
    for line in table.strip().splitlines():
        variable, *shapes = line.split()
        words = variable.lower().split("_")
        names = {
            "NAME": variable,
            "name": variable.lower(),
            "camel": words[0] + "".join(word.title() for word in words[1:]),
            "service": words[0],
            "Service": words[0].title(),
        }
        for shape in shapes:
            for file_name, template in PLACES:
                secret = fill(shape, dice)
                text = template.format(secret=secret, **names)
                if variable == "AWS_SECRET_ACCESS_KEY":
                    text = fill("# AKIA<t16>\n", dice) + text
                yield Planted(variable, table is COVERED, file_name, text, secret)


def private_keys(dice: random.Random) -> Iterator[Planted]:
    for label in ["", "RSA ", "EC ", "OPENSSH ", "ENCRYPTED "]:
        for file_name in ["key.txt", "key.yaml", "key.json", "key.py"]:
            body = base64.b64encode(dice.randbytes(dice.randrange(120, 1200))).decode()
            edges = [f"-----{edge} {label}PRIVATE KEY-----" for edge in ("BEGIN", "END")]
            key = "\n".join([edges[0], *textwrap.wrap(body, 64), edges[1], ""])
            texts = {
                "key.yaml": "tls: |\n" + textwrap.indent(key, "  "),
                "key.json": json.dumps({"tls": key}),
                "key.py": f'TLS = """{key}"""\n',
            }
            yield Planted("private key", True, file_name, texts.get(file_name, key), body)


def passwords(dice: random.Random) -> Iterator[Planted]:
    for url in URLS:
        for file_name, template in PLACES[:5]:
            secret = fill("<a14>", dice)
            names = dict.fromkeys(["NAME", "name", "camel", "service"], "url")
            text = template.format(secret=url.format(secret=secret), **names)
            yield Planted("password in a URL", True, file_name, text, secret)
    for _ in range(5):
        secret = fill("<a14>", dice)
        yield Planted("curl -u", True, "a.sh", f"curl -u ci:{secret} https://ci.test\n", secret)
        secret = base64.b64encode(fill("<a18>", dice).encode()).decode()
        text = f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: app\ndata:\n  dsn: {secret}\n"
        yield Planted("Kubernetes Secret", True, "app.yaml", text, secret)


def corpus(seed: int) -> list[Planted]:
    dice = random.Random(seed)
    return [
        *tokens(COVERED, dice),
        *tokens(NOT_COVERED, dice),
        *private_keys(dice),
        *passwords(dice),
    ]
