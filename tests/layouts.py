"""Tiny stand-ins for the public datasets, with their real names, folders and quirks."""

import json
import zlib

import numpy as np
import pandas as pd
from PIL import Image

COUNT = 12


def picture(path, seed=None):
    """A small round field of noise; a different one for each path."""
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-4:]).encode()) if seed is None else seed)
    y, x = np.mgrid[:48, :64]
    pixels = random.integers([120, 40, 10], [220, 120, 50], (48, 64, 3)) * (np.hypot(x - 32, y - 24) < 23)[..., None]
    save(path, pixels)


def mask(path, value, mode=None):
    values = np.zeros((48, 64), np.uint8)
    values[20:26, 28:36] = value
    image = Image.fromarray(values)
    if mode == "P":
        image.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 0])
    elif mode:
        image = Image.fromarray(np.dstack([values * 255, values * 0, values * 0])).convert(mode)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def text(path, *lines, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(end.join([*lines, ""]).encode())


def diaretdb(root):
    """Even images have exudates at the official level, odd ones just under it; image 1 has a haemorrhage."""
    top = root / "diaretdb1_v_1_1/resources"
    names = [f"image{n:03}.png" for n in range(1, COUNT + 1)]
    for n, name in enumerate(names, 1):
        picture(top / "images/ddb1_fundusimages" / name)
        levels = {"hardexudates": 189 - n % 2, "hemorrhages": 252 * (n == 1), "softexudates": 0, "redsmalldots": 63}
        for lesion, level in levels.items():
            mask(top / "images/ddb1_groundtruth" / lesion / name, level)
    text(top / "traindatasets/trainset.txt", *names[:8], end="\r\n")
    text(top / "testdatasets/testset.txt", *names[8:], end="\r\n")


def diaretdb0(root):
    top = root / "diaretdb0_v_1_1/resources/images"
    for n in range(1, COUNT + 1):
        picture(top / f"diaretdb0_fundus_images/image{n:03}.png")
        words = ["n/a n/a n/a n/a n/a", "n/a n/a hardexudates n/a n/a", "n/a n/a n/a n/a neovascularisation"]
        text(top / f"diaretdb0_groundtruths/image{n:03}.dot", words[n % 3])


def idrid(root):
    """Training image 1 is test image 2, byte for byte."""
    for letter, part, count in (("a", "Training", 15), ("b", "Testing", 5)):
        folder, rows = f"{letter}. {part} Set", []
        for n in range(1, count + 1):
            copy = (part, n) in (("Training", 1), ("Testing", 2))
            picture(root / f"B. Disease Grading/1. Original Images/{folder}/IDRiD_{n:03}.jpg", 0 if copy else None)
            picture(root / f"C. Localization/1. Original Images/{folder}/IDRiD_{n:03}.jpg")
            rows.append(f"IDRiD_{n:03},{n % 5},{n % 3},,,")
        labels = root / f"B. Disease Grading/2. Groundtruths/{letter}. IDRiD_Disease Grading_{part} Labels.csv"
        text(labels, "Image name,Retinopathy grade,Risk of macular edema ,,,", *rows, end="\r\n")
        centres = f"1. Optic Disc Center Location/{letter}. IDRiD_OD_Center_{part} Set_Markups.csv"
        rows = [f"IDRiD_{n:03},2144,1340,," for n in range(1, count + 1)]
        text(
            root / "C. Localization/2. Groundtruths" / centres, "Image No,X- Coordinate,Y - Coordinate,,", *rows, ",,,,"
        )
    for n in range(1, COUNT + 1):
        folder = "a. Training Set" if n <= 8 else "b. Testing Set"
        picture(root / f"A. Segmentation/1. Original Images/{folder}/IDRiD_{n:02}.jpg")
        truth = root / "A. Segmentation/2. All Segmentation Groundtruths" / folder
        mask(truth / f"3. Hard Exudates/IDRiD_{n:02}_EX.tif", 1, "RGBA" if n == COUNT else "P")
        mask(truth / f"5. Optic Disc/IDRiD_{n:02}_OD.tif", 1, "P")
        mask(truth / f"1. Microaneurysms/IDRiD_{n:02}_MA.tif", 1, "P")
        if n > 1:
            mask(truth / f"2. Haemorrhages/IDRiD_{n:02}_HE.tif", 1, "P")
        if n % 2:
            mask(truth / f"4. Soft Exudates/IDRiD_{n:02}_SE.tif", 1, "P")


def origa(root):
    rows = [f"{n:03}.jpg,0.5,{'OD' if n % 2 else 'OS'},{'A' if n < 8 else 'B'},{int(n % 3 == 0)}" for n in range(COUNT)]
    text(root / "glaucoma.csv", "Filename,ExpCDR,Eye,Set,Glaucoma", *rows)
    for n in range(COUNT):
        kind = "Negative" if n % 3 else "Positive"
        picture(root / f"Fundus_Scanes_Sorted/{'Train' if n % 4 else 'Validation'}/Glaucoma_{kind}/{n:03}.jpg")


def origa_kaggle(root):
    rows = [f"OD,{n:03}.jpg,0.5,A,{int(n % 3 == 0)}" for n in range(COUNT)]
    text(root / "ORIGA/OrigaList.csv", "Eye,Filename,ExpCDR,Set,Glaucoma", *rows)
    for n in range(COUNT):
        disc_and_cup(root / f"ORIGA/Masks/{n:03}.png", 0, 1, 2)
        for folder in ("Images", "Images_Cropped", "Images_Square"):
            picture(root / f"ORIGA/{folder}/{n:03}.jpg")


def g1020(root):
    """Image 0 has two discs and a box, image 1 has no outline at all, and image 2 has no cup."""
    rows = [f"image_{n}.jpg,{n // 2 % 2},{n // 2},{'LR'[n % 2]}" for n in range(COUNT)]
    text(root / "G1020/G1020.csv", "imageID,binaryLabels,patientID,Left/Right", *rows)
    disc = {"label": "disc", "points": [[20, 18], [30, 18], [30, 28], [20, 28]]}
    cup = {"label": "cup", "points": [[23, 21], [26, 21], [26, 24], [23, 24]]}
    box = {"label": "discLoc", "points": [[30, 10], [50, 10], [50, 30], [30, 30]]}
    for n in range(COUNT):
        shapes = {0: [disc, disc, box], 1: [], 2: [disc, box]}.get(n, [disc, cup, box])
        text(root / f"G1020/Images/image_{n}.json", json.dumps({"shapes": shapes}))
        for folder in ("Images", "Images_Square", "Images_Cropped/img", "NerveRemoved_Images"):
            picture(root / f"G1020/{folder}/image_{n}.jpg")


def acrima(root):
    for n in range(COUNT):
        picture(root / f"Database/Images/Im{n:03}{'_g' * (n >= 7)}_ACRIMA.{'JPG' if n == 3 else 'jpg'}")


def rimone(root):
    for tree, tested in (("by_hospital", 4), ("randomly", 6)):
        for n in range(COUNT):
            folder = f"partitioned_{tree}/{'test' if n < tested else 'training'}_set/{('normal', 'glaucoma')[n % 2]}"
            picture(root / f"RIM-ONE_DL_images/{folder}/r1_Im{n:03}.png", n)


def odir(root):
    """Left eyes are normal. The patient-level columns, which say D for all, must not be used."""
    right = [
        "mild nonproliferative retinopathy",
        "laser spot\N{FULLWIDTH COMMA}moderate non proliferative retinopathy",
        "severe proliferative diabetic retinopathy?drusen",
        "wet age-related macular degeneration",
        "cataract",
        "severe nonproliferative retinopathy",
    ]
    rows = [
        f"{n},normal fundus,{words},1,['{'N' if eye == 'left' else 'D'}'],{n}_{eye}.jpg"
        for n, words in enumerate(right)
        for eye in ("left", "right")
    ]
    text(root / "full_df.csv", "ID,Left-Diagnostic Keywords,Right-Diagnostic Keywords,D,labels,filename", *rows)
    for row in rows:
        picture(root / "preprocessed_images" / row.rpartition(",")[2])


def aptos(root):
    text(root / "train.csv", "id_code,diagnosis", *(f"00e{n:09},{n % 2 * 4}" for n in range(COUNT)))
    for n in range(COUNT):
        picture(root / f"train_images/00e{n:09}.png")


def ddr(root):
    for part in ("train", "valid", "test"):
        text(root / f"DR_grading/{part}.txt", *(f"{part}-{n}.jpg {grade}" for n, grade in enumerate((0, 2, 0, 2, 5))))
        for n in range(5):
            picture(root / f"DR_grading/{part}/{part}-{n}.jpg")
        for n in range(4):
            picture(root / f"lesion_segmentation/{part}/image/{n}.jpg")
            labels = "segmentation label" if part == "valid" else "label"
            for code in ("EX", "HE", "MA", "SE"):
                mask(root / f"lesion_segmentation/{part}/{labels}/{code}/{n}.tif", 255 * (n > 0 or code == "HE"))


def messidor(root):
    names = ["20051020_63045_0100_PP.tif", *(f"20051021_{n:05}_0100_PP.tif" for n in range(1, COUNT))]
    for base, rows in ((11, range(6)), (12, range(6, COUNT))):
        for n in rows:
            picture(root / f"Base{base}" / names[n])
        sheet = [(names[n], "Brest", 3 * (n % 2 == 0), n % 3) for n in rows]
        columns = ["Image name", "Ophthalmologic department", "Retinopathy grade", "Risk of macular edema "]
        folder = root if base == 11 else root / f"Base{base}"
        pd.DataFrame(sheet, columns=columns).to_excel(folder / f"Annotation_Base{base}.xlsx", index=False)


def messidor2(root):
    rows = [f"IM{n:06}.jpg,{n // 2 % 2 * 2}.0,0.0,1" for n in range(COUNT)] + ["IM000099.jpg,,,0"]
    text(root / "messidor_data.csv", "image_id,adjudicated_dr_grade,adjudicated_dme,adjudicated_gradable", *rows)
    text(root / "messidor-2.csv", "left;right ", *(f"IM{n:06}.JPG;IM{n + 1:06}.JPG " for n in range(0, COUNT, 2)))
    for n in [*range(COUNT), 99]:
        picture(root / f"IMAGES/IM{n:06}.JPG")


def eophtha(root):
    for n in range(8):
        picture(root / f"e_optha_EX/EX/E{n // 2:07}/C{n:07}.jpg")
        mask(root / f"e_optha_EX/Annotation_EX/E{n // 2:07}/C{n:07}_EX.png", 255)
    for n in range(4):
        picture(root / f"e_optha_EX/healthy/E{n + 50:07}/DS{n}.JPG")
        picture(root / f"e_optha_MA/healthy/E{n + 90:07}/DS{n}.JPG")


def tjdr(root):
    for n in range(COUNT):
        part = "train" if n < 8 else "test"
        picture(root / f"{part}/image/TJDR_{part}_{n:03}.png")
        mask(root / f"{part}/annotation/TJDR_{part}_{n:03}.png", 1 if n % 3 else 2, "P")


def csv(root):
    rows = [
        f"img{n}.png,{('glaucoma', 'normal')[n // 2 % 2]},P{n // 2},{'OD' if n % 2 else 'OS'},m{n}.png"
        for n in range(COUNT)
    ]
    text(root / "labels.csv", "image,label,patient,eye,mask", *rows)
    for n in range(COUNT):
        picture(root / f"images/img{n}.png", n)
        mask(root / f"masks/m{n}.png", 255)


def folder(root):
    for n in range(COUNT):
        picture(root / ("glaucoma", "normal")[n // 2 % 2] / f"P{n // 2}_{n % 2}.png", n)


def uwa_ird(root):
    """Eye 0 has no FAF and eye 1 no colour image."""
    rows = []
    for n in range(COUNT):
        rg, faf = f"rg{n}.png" * (n != 1), f"faf{n}.png" * (n != 0)
        rows.append(f"{n // 2},{('left', 'right')[n % 2]},{('normal', 'Best')[n // 2 % 2]},{rg},{faf},30,24")
        for name in filter(None, (rg, faf)):
            picture(root / name)
    text(root / "eyes.csv", "patient,eye,label,rg,faf,disc_x,disc_y", *rows)


def disc_and_cup(path, background, rim, cup):
    """A disc of 12 x 12 pixels round a cup of 6 x 6."""
    values = np.full((48, 64), background)
    values[18:30, 26:38], values[21:27, 29:35] = rim, cup
    save(path, values)


def refuge(root):
    """The publisher's three parts. The illustrations have the names of the photographs."""
    for n in range(1, 9):
        kind, name = ("Glaucoma", f"g{n:04}") if n <= 4 else ("Non-Glaucoma", f"n{n:04}")
        picture(root / f"Training400/{kind}/{name}.jpg")
        picture(root / f"Annotation-Training400/Disc_Cup_Fovea_Illustration/{kind}/{name}.jpg")
        disc_and_cup(root / f"Annotation-Training400/Disc_Cup_Masks/{kind}/{name}.bmp", 255, 128, 0)
    for letter, images, truth, sheet, column in (
        ("V", "REFUGE-Validation400", "REFUGE-Validation400-GT", "Fovea_locations", "Glaucoma Label"),
        ("T", "Test400", "REFUGE-Test-GT", "Glaucoma_label_and_Fovea_location", "Label(Glaucoma=1)"),
    ):
        for n in range(1, 5):
            picture(root / f"{images}/{letter}{n:04}.jpg")
            kind = f"{'NG'[n % 2]}/" * (letter == "T")
            disc_and_cup(root / f"{truth}/Disc_Cup_Masks/{kind}{letter}{n:04}.bmp", 255, 128, 0)
        rows = [(n, f"{letter}{n:04}.jpg", n % 2, 30.5) for n in range(1, 5)]
        table = pd.DataFrame(rows, columns=["ID", "ImgName", column, "Fovea_X"])
        table.to_excel(root / truth / f"{sheet}.xlsx", index=False)


def refuge_reduced(root):
    """The table lists the training part too, which this copy lacks. Resizing has blurred the masks' values."""
    names = [f"{letter}{n:04}" for letter in "VT" for n in range(1, 7)]
    rows = [f"{name}.jpg,{('normal', 'glaukoma')[n % 3 == 0]}" for n, name in enumerate(["g0001", *names])]
    text(root / "labels.csv", "nama file,label", *rows)
    for name in names:
        picture(root / f"image/{name}_0.jpg")
        disc_and_cup(root / f"mask/{name}_0.bmp", 192, 191, 63)


def drishti(root):
    """The soft maps have a ring that only two of four experts marked. The table's header has two rows."""
    top, rows = root / "Drishti-GS1_files", []
    for n in range(1, COUNT + 1):
        name, (part, truth) = f"drishtiGS_{n:03}", ("Training", "GT") if n <= 8 else ("Test", "Test_GT")
        picture(top / f"{part}/Images/{name}.png")
        disc_and_cup(top / f"{part}/{truth}/{name}/SoftMap/{name}_ODsegSoftmap.png", 0, 191, 255)
        disc_and_cup(top / f"{part}/{truth}/{name}/SoftMap/{name}_cupsegSoftmap.png", 0, 128, 191)
        rows.append([f"{name}'", 1000 + (n + 1) // 2, 1, ("Normal", "Glaucomatous")[n % 3 > 0]])
    header = [["Diagnosis", "", "", ""], ["Drishti-GS File", "Patient ID", "Marking", "Total"], ["", "", "1", ""]]
    pd.DataFrame(header + rows).to_excel(top / "Drishti-GS1_diagnosis.xlsx", index=False, header=False)


def arteries_and_veins(path, colour=False):
    """Bars of 64 pixels each: two of artery, three of vein and one uncertain. In colour, one more is a crossing."""
    values = np.zeros((48, 64), int)
    values[20:27] = np.array([1, 1, 2, 2, 2, 3, 4 * colour])[:, None]
    save(path, np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255], [255] * 3, [0, 255, 0]])[values] if colour else values)


def drive(root, test_masks=True):
    """The publisher's form, with RITE's arteries and veins beside it."""
    for n in range(1, COUNT + 1):
        part = "test" if n <= 4 else "training"
        picture(root / f"DRIVE/{part}/images/{n:02}_{part}.tif")
        save(root / f"DRIVE/{part}/mask/{n:02}_{part}_mask.gif", np.full((48, 64), 255))
        if test_masks or part == "training":
            mask(root / f"DRIVE/{part}/1st_manual/{n:02}_manual1.gif", 255)
            mask(root / f"DRIVE/{part}/2nd_manual/{n:02}_manual2.gif", 0)
            arteries_and_veins(root / f"DRIVE/{part}/av/{n:02}_{part}.png", colour=True)


def hrf(root):
    for name in (f"{n:02}_{kind}" for n in range(1, 5) for kind in ("h", "g", "dr")):
        picture(root / f"images/{name}.{'JPG' if 'dr' in name else 'jpg'}")
        mask(root / f"manual1/{name}.tif", 255)
        save(root / f"mask/{name}_mask.tif", np.full((48, 64, 3), 255))


def chase(root):
    for name in (f"Image_{n:02}{eye}" for n in range(1, 7) for eye in "LR"):
        picture(root / f"{name}.jpg")
        mask(root / f"{name}_1stHO.png", 255)
        mask(root / f"{name}_2ndHO.png", 0)


def les(root):
    """The form with grey masks. Another dataset has a folder of numbered images too."""
    picture(root / "other/images/1.png")
    for n in range(1, COUNT + 1):
        part = "training" if n <= 8 else "test"
        picture(root / f"{part}/images/{n}.png")
        arteries_and_veins(root / f"{part}/1st_manual/{n}.png")
