"""The body part, view and side that a DICOM header's descriptions name, in about twenty languages.

A wrong side costs a knee its status, and a wrong part or view keeps it out of a study, while the pixels make up for
what is not read. So a word counts only where it plainly describes the film.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from ..core.radiograph import SIDES, Side
from .text import without_accents


class Descriptions(NamedTuple):
    """A header's texts about one image. `coded` are the meanings of its coded view and region."""

    series: str = ""
    coded: str = ""
    body_part: str = ""
    protocol: str = ""
    processing: str = ""
    comments: str = ""


def plain(text: str) -> str:
    """Lower case without accents, with `a.p.` as `ap`, `B/L` as `bilateral` and every other mark as a space."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", without_accents(text)).casefold()
    text = re.sub(r"\b(bi|uni|contra|ipsi)[- ]lat", r"\1lat", re.sub(r"\bb/l\b", "bilateral", text))
    return re.sub(r"[\W\d_]+", " ", re.sub(r"\b([ap])[.\-/ ]+([ap])\b", r"\1\2", text))


def any_of(whole: str, parts: str = "") -> re.Pattern[str]:
    """A pattern for any of the `whole` words, in which `*` is any ending, or for any of the `parts` anywhere."""

    def either(words: str) -> str:
        return "|".join(r"\w*".join(map(plain, word.split("*"))) for word in words.split())

    return re.compile(rf"\b(?:{either(whole)})\b" + (rf"|\w*(?:{either(parts)})\w*" if parts else ""))


KNEE = any_of(
    "kne knä* knæ* genou* genu genua rodilla* ginocchi* joelho* kolan* kolen* koljen* polv* diz térd* genunchi* lutut "
    "колен* колін* γόνατ* patel* rotul* rosenberg* schuss synaflex* tibiofem* femorotib* gonarthr*",
    "knee knie 膝 무릎 슬관절 ركب ברך",
)
# Parts whose films may include the knee.
LEG = any_of(
    "leg legs lower_limb* lower_ext* low_ex* extremit* femur* thigh* tibia* tib fibula* jambe* cuisse* membre* pierna* "
    "miembro* membro* gamba gambe arto arti perna* been benen конечност*",
    "bein schenkel 下肢 하지",
)
_HIP = "pelvi* becken* bassin bacino bacia bekken hip hips hüft* huefte hanche* cadera* anca anche quadril heup* "
_ANKLE = "ankle* osg sprunggelenk* cheville* tobillo* tornozelo* caviglia fuss* pied pieds piede voet toe toes heel "
OTHER_PART = any_of(
    f"{_HIP} {_ANKLE} chest thora* torax torace lung* cxr rib ribs abdom* *spine lumba* lomba* cervic* lws hws bws "
    "wirbel* rachis columna colonna sacr* skull schädel* crane craneo sinus* dental jaw mandib* shoulder* schulter* "
    "épaule* hombro* spalla clavic* humer* forearm elbow* ellenbogen* ellbogen* coude codo gomito wrist* poignet* "
    "muñeca polso handgelenk* finger* thumb calcan* breast mamm*",
    "胸 腰椎",
)
# These name a part only among plain words: not in "feet first", "main protocol" or "study arm B".
_OTHER_PART_IF_PLAIN = any_of("head neck arm hand hands main mains mano manos foot feet pie enkel")
_FROM_HIP, _TO_ANKLE = any_of(_HIP + "femoral_head"), any_of(_ANKLE + "foot feet pie pies enkel")

# By the `view` column's names, and in the order in which they outrank each other.
OTHER_VIEWS = {
    "skyline": any_of(
        "sky skyline sunrise sunset merchant* laurin settegast hughston axial* assial* axiaal* ax tang tangen* défilé* "
        "fémoro_patell* patello_femoral* patellofemoral* dfp",
        "軸位 轴位",
    ),
    "oblique": any_of("obl obliq* oblic* schräg* rlo llo"),
    "lateral": any_of(
        "lat lateral* latero* mediolat* ll rl ml lm lld rld seitl* stl sag sagit* profil* perfil zijdelings* boczn* "
        "sida sivu боков* xtable cross_table",
        "側面 侧位 측면",
    ),
}
FRONTAL_VIEWS = {
    "long_leg": any_of(
        "long_leg* longleg* full_leg* whole_leg* full_limb* full_length leg_length hka pangono* gonomet* télé "
        "télémétr* scanogram* orthoroentgen* stitch* mechanical_axis",
        "ganzbein beinachse 全長 全长",
    ),
    "stress": any_of("stress* gehalten* forcé*"),
    "lying": any_of("supine lying nwb non_weight* liegend* couché* decubit* liggend*"),
    "flexed": any_of("rosenberg* schuss tunnel* notch frik flex* synaflex* mtp semiflex* intercondyl*"),
    "ap": any_of("ap antero_post* anteropost*"),
    "frontal": any_of("pa postero_ant* posteroant* front* face frente coronal прям*", "正面 正位 정면"),
}

# Each side's words, and its abbreviations, which mean much else too.
_SIDE_WORDS: dict[Side, tuple[re.Pattern[str], re.Pattern[str]]] = {
    "right": (
        any_of(
            "right rechts rechte rechter rechtes droit droite derech* destr destro destra direito direita höger højre "
            "høyre oikea prawy prawa prawe prawego правый правая правое правого",
            "右",
        ),
        any_of("r rt re der dch dcha dcho dte"),
    ),
    "left": (
        any_of(
            "left links linke linker linkes gauche izq* sinistr* esquerd* vänster venstre vasen lewy lewa lewe lewego "
            "левый левая левое левого",
            "左",
        ),
        any_of("l lt li sx esq"),
    ),
}
_BOTH = any_of("both bil bilat* bds beid* deux_genou* ambas ambos", "両 双")
_NEUTRAL = any_of(
    "x xr xray ray rx cr dx view views joint gelenk lower limb standing stand stehend erect upright weight bearing wb "
    "weightbearing debout charge carga carico fixed and und et y e im in en de du table wall bucky side adult"
)
_KNOWN = (
    *(KNEE, LEG, OTHER_PART, _OTHER_PART_IF_PLAIN, *OTHER_VIEWS.values(), *FRONTAL_VIEWS.values(), _BOTH),
    *(words for words, _ in _SIDE_WORDS.values()),
)
# A phrase with one of these is about the patient or another film, as in "lateral pain" or "compare with left".
_REMARK = any_of(
    "pain* ache* tender* swell* douleur* dolor* pijn* dor боль боли narrow* compart* menisc* ligament* collateral* "
    "condyle* plateau* osteophyt* wedge* release* laxity instab* fract* injur* compar* vergleich* previous prior "
    "hx history s_p status_post contralat* rotat* down raised angle load loading follow* not no wrong instead "
    "patient* pt oa osteoarthr* arthros* arthrit* wear lesion* defect* tear* discomfort handed blank",
    "schmerz kompartiment meniskus 痛",
)
_PHRASE_END = re.compile(r"[,;|()\[\]]|\s-+\s")
# A machine's settings (`L:3.5`, `RE0.5`), a vertebra, and words that only begin like a side (`re-take`, `R/O`).
_NOT_WORDS = re.compile(
    r"(?<![^\W_])(?:[a-z]{1,3} ?[:=] ?[-+]?\d[\d.,]*|[a-z]{1,3} ?[-+]?\d+[.,]\d+|(?:[lr]|r[et])\d+(?![\d°])|r/o|l/s"
    r"|re[- _]?(?:take|do|peat|scan|shoot|shot|expos|sen[dt]|process|check|x-?ray|imag|posit|test|call)[a-z]*|re:"
    r"|[lr] ?(?:-+>?|>|to) ?[lr]|l(?=[- ]?spine)|(?:both|beiden?) (?:views|planes|ebenen))(?![^\W_])",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\w+ ?[:=]\S+")


@lru_cache(maxsize=4096)
def about_the_film(descriptions: Descriptions) -> Descriptions:
    """The descriptions without a machine's settings. Processing texts and comments stay only if every word is known."""
    texts = Descriptions(*(_NOT_WORDS.sub(" ", text) for text in descriptions))
    processing = _SETTING.sub(" ", texts.processing)
    names_more_than_a_side = any(words.search(plain(processing)) for words in _KNOWN)
    return texts._replace(
        processing=processing if names_more_than_a_side and _is_plain(processing) else "",
        comments=texts.comments if _is_plain(texts.comments) else "",
    )


def names_other_part(text: str) -> bool:
    """Whether a description names a part of the body that is far from the knee."""
    return bool(OTHER_PART.search(plain(text)) or (_OTHER_PART_IF_PLAIN.search(plain(text)) and _is_plain(text)))


def view_in(text: str) -> str:
    """The view that a description names, as `inventory.csv` spells it. Empty for none, or a frontal one and another."""
    words, without_remarks = plain(text), _without_remarks(text)
    if _FROM_HIP.search(words) and _TO_ANKLE.search(words):
        words += " long leg"
    other = next((view for view, pattern in OTHER_VIEWS.items() if pattern.search(without_remarks)), "")
    frontal = next((view for view, pattern in FRONTAL_VIEWS.items() if pattern.search(words)), "")
    # Flexion and lying down also describe lateral and skyline views.
    says_frontal = any(FRONTAL_VIEWS[view].search(words) for view in ("ap", "frontal"))
    return "" if other and says_frontal else other or frontal


@lru_cache(maxsize=4096)
def sides_in(descriptions: Descriptions) -> tuple[Side, ...]:
    """The knees that the first description to name any says are shown."""
    for field, text in about_the_film(descriptions)._asdict().items():
        sides = _sides(text)
        # A protocol for both knees often has a film for each.
        if sides and not (field == "protocol" and sides == SIDES):
            return sides
    return ()


def _sides(text: str) -> tuple[Side, ...]:
    words = _without_remarks(text)
    if _BOTH.search(words) and (_is_plain(words) or KNEE.search(words) or LEG.search(words)):
        return SIDES
    marked = words if _is_plain(words) else " ".join(_beside_known_words(words))
    # In German, "der" is an article.
    marked = marked if re.search("rodilla|pierna", words) else re.sub(r"\bder\b", "", marked)
    return tuple(side for side, (full, short) in _SIDE_WORDS.items() if full.search(words) or short.search(marked))


def _beside_known_words(text: str) -> list[str]:
    words = text.split()
    known = [any(pattern.fullmatch(word) for pattern in (*_KNOWN, _NEUTRAL)) for word in words]
    return [word for at, word in enumerate(words) if any(known[max(at - 1, 0) : at + 2])]


def _without_remarks(text: str) -> str:
    return " ".join(phrase for phrase in map(plain, _PHRASE_END.split(text)) if not _REMARK.search(phrase))


def _is_plain(text: str) -> bool:
    """Whether every word names a part, a view, a side or a posture."""
    words = plain(text)
    for pattern in (*_KNOWN, _NEUTRAL, *(short for _, short in _SIDE_WORDS.values())):
        words = pattern.sub(" ", words)
    return not words.strip()


def exported_series(title: str) -> str:
    """The description of a series that `export dicom` makes."""
    return f"KneeLandmarks {title}. Research use only"


def is_our_export(series: str) -> bool:
    """Whether a series is one of those. They come back with the films when a hospital's archive is next exported."""
    return series.startswith("KneeLandmarks ") and series.endswith(". Research use only")
